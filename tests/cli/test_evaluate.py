"""`gmpitch evaluate`."""

from csv_text import parse_column, parse_rows


def test_a_learned_network_fits_its_sample_slightly_better_than_the_true_one(run_command):
    options = "--frames 400 --sequences 3 --hide rain -o t.csv"
    assert run_command("sample", "examples/umbrella", *options.split()).status == 0
    assert run_command("learn", "examples/umbrella", "t.csv", "-o", "m.safetensors").status == 0
    result = run_command("evaluate", "t.csv", "-m", "examples/umbrella", "-m", "m.safetensors")
    true_score, learned_score = parse_column(result.out, "log_likelihood")
    assert 0 < learned_score - true_score < 10
    assert "--rapt does not apply to a table" in run_command("evaluate", "t.csv", "-m", "m.safetensors", "--rapt").err


def test_trackers_are_scored_by_speaker_beside_rapt(run_command, corpus):
    rows = parse_rows(run_command("evaluate", corpus, "-m", "nccf", "--rapt").out)
    expected = [(model, speaker) for model in ("nccf", "RAPT") for speaker in ("al", "bea", "cy", "all")]
    assert [(row["model"], row["speaker"]) for row in rows] == expected
    assert max(float(row["FFE"]) for row in rows) < 6
