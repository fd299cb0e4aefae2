"""Many recordings: in parallel, resumed, on a cluster, and inside other programs' workers."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from distributed import Client
from torch.utils.data import DataLoader

import gmpitch


def read_tree(directory):
    return {path.relative_to(directory): path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def test_outputs_are_identical_alone_and_with_any_job_count(run_command, corpus):
    for jobs in (1, 2):
        assert run_command("decode", corpus, "-o", f"out{jobs}", "--jobs", jobs).status == 0
    assert read_tree("out1") == read_tree("out2")
    assert len(read_tree("out1")) == 30
    assert run_command("decode", corpus.parent / "bea/3.wav").out == Path("out1/bea/3.csv").read_text()


def test_a_bad_file_does_not_stop_the_rest_and_resume_does_only_what_is_left(run_command, wav):
    Path("in").mkdir()
    for name in "ac":
        shutil.copy(wav, f"in/{name}.wav")
    Path("in/[b].wav").write_text("not audio")
    command = ("decode", "in", "-o", "out", "-m", "nccf", "--resume")
    status, _, err = run_command(*command)
    assert (status, "failed: in/[b].wav" in err, sorted(os.listdir("out"))) == (1, True, ["a.csv", "c.csv"])
    shutil.copy(wav, "in/[b].wav")
    assert "1 written to out, 2 finished before" in run_command(*command).err
    assert "3 written to out, 0 finished before" in run_command(*command, "--fmax", 300).err


def test_colliding_outputs_and_references_are_refused_before_any_work(run_command, corpus, tmp_path):
    shutil.copytree(corpus.parent / "al", "al")
    before = read_tree(tmp_path)
    assert "would both be written" in run_command("decode", "al/0.wav", corpus.parent / "cy/0.wav", "-o", "out").err
    assert "--overwrite" in run_command("decode", "al", "-o", "al").err
    assert read_tree(tmp_path) == before


@pytest.mark.parametrize(
    ("source", "format", "name"),
    [(".", "mirex", "speech.txt"), (".", "pitchtier", "speech.PitchTier"), ("m.csv", "csv", "speech.csv")],
)
def test_a_users_file_or_an_edited_track_needs_overwrite(run_command, wav, source, format, name):
    command = ("decode", source, "-o", ".", "--format", format, "-m", "nccf")
    Path("m.csv").write_text("audio\nspeech.wav\n")
    Path(name).write_text("mine")
    status, _, err = run_command(*command)
    assert (status, "--overwrite" in err, Path(name).read_text()) == (2, True, "mine")
    assert run_command(*command, "--overwrite").status == run_command(*command).status == 0
    with open(name, "a") as file:
        file.write("\n")
    assert run_command(*command).status == run_command(*command, "--resume").status == 2


def test_overwrite_does_not_replace_the_manifest(run_command, wav):
    Path("speech.csv").write_text("audio\nspeech.wav\n")
    assert "also an input" in run_command("decode", "speech.csv", "-o", ".", "--overwrite").err


def test_resume_writes_again_after_a_deletion_or_an_upgrade(nccf, wav, monkeypatch):
    def count_written():
        return len(gmpitch.decode_files(nccf, wav, "out", format="npy", interpolate=True, resume=True).written)

    assert [count_written(), count_written()] == [1, 0]
    Path("out/speech.voiced.npy").unlink()
    assert [count_written(), count_written()] == [1, 0]
    monkeypatch.setattr(gmpitch, "__version__", "99.0")
    assert [count_written(), count_written()] == [1, 0]


def test_a_file_name_need_not_be_utf_8(run_command, wav):
    shutil.copy(wav, os.fsdecode(b"caf\xe9.wav"))
    assert run_command("decode", ".", "-o", "out", "-m", "nccf", "--resume", "--jobs", 1).status == 0
    assert sorted(os.listdir(b"out")) == [b"caf\xe9.csv", b"speech.csv"]


@pytest.fixture
def cluster():
    """A real scheduler and two workers on loopback, started in the test's directory."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    dask_command, address = [sys.executable, "-m", "dask"], f"tcp://127.0.0.1:{port}"
    loopback_options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = [["scheduler", "--port", str(port)], *[["worker", address, "--nthreads", "1", "--no-nanny"]] * 2]
    processes = [
        subprocess.Popen([*dask_command, *command, *loopback_options], stderr=subprocess.DEVNULL)
        for command in commands
    ]
    try:
        with Client(address, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, processes[1]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_same_results_though_a_worker_dies(nccf, corpus, cluster, tmp_path, monkeypatch):
    address, worker = cluster

    class WorkerKillingProgress(gmpitch.Progress):
        def update(self, task, done, total, status=""):
            if done == 3:
                worker.kill()

    true_model = gmpitch.load("examples/appliances")
    data, settings = [{"watts": true_model.sample(100 + n, n)["watts"]} for n in range(9)], {"train.iterations": 3}
    local, remote = (
        gmpitch.learn("examples/appliances", data, settings=settings, scheduler=scheduler)
        for scheduler in (None, address)
    )
    assert remote.history == pytest.approx(local.history, rel=1e-12)
    gmpitch.decode_files(nccf, corpus, "local", jobs=1)
    monkeypatch.chdir(corpus.parent)  # The relative path means nothing in the workers' directory.
    result = gmpitch.decode_files(
        nccf, corpus.name, tmp_path / "remote", scheduler=address, progress=WorkerKillingProgress()
    )
    assert (result.failures, worker.wait(10)) == ([], -9)
    assert read_tree(tmp_path / "remote") == read_tree(tmp_path / "local")


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_a_model_tracks_inside_a_data_loader(corpus, context):
    model, paths = gmpitch.load(), sorted(corpus.parent.glob("al/*.wav"))[:3]
    expected = [model.track(path).f0.tolist() for path in paths]
    loader = DataLoader(
        paths, None, num_workers=1, collate_fn=model.track, multiprocessing_context=context, timeout=120
    )
    assert [track.f0.tolist() for track in loader] == expected


def test_several_processes_start_at_once_with_a_cold_cache(run_command, tmp_path):
    assert run_command("sample", "examples/umbrella", "--frames", 50, "--hide", "rain", "-o", "days.csv").status == 0
    arguments = ["decode", "days.csv", "-m", "examples/umbrella"]
    command, environment = [sys.executable, "-m", "gmpitch", *arguments], os.environ | {"NUMBA_CACHE_DIR": "cold"}
    processes = [subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) for _ in range(3)]
    outputs = [process.communicate()[0] for process in processes] + [subprocess.check_output(command, env=environment)]
    assert outputs == [run_command(*arguments).out.encode()] * 4
    assert any((tmp_path / "cold").rglob("*.kernel"))
