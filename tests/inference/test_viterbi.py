"""Live decoding, and the constraints that span a whole sequence."""

import numpy as np
import pytest

import gmpitch


def create_three_steps():
    edges = [["a", "a", 0.5], ["a", "b", 0.5], ["b", "b", 0.5], ["b", "c", 0.5], ["c", "c", 1]]
    step = {"states": list("abc"), "final": ["c"], "cpd": {"type": "table", "edges": edges, "initial": "a"}}
    return gmpitch.load({"variables": {"step": step, "v": {"parents": ["step"], "cpd": {"type": "virtual"}}}})


def create_static_class():
    kind = {"states": 2, "static": True, "cpd": {"type": "table", "probs": [0.5, 0.5]}}
    return gmpitch.load({"variables": {"kind": kind, "v": {"parents": ["kind"], "cpd": {"type": "virtual"}}}})


def test_live_frames_wait_no_longer_than_the_lag():
    model = gmpitch.load("examples/appliances")
    watts, live, emitted_count = model.sample(200, seed=1)["watts"], model.live(lag=3), 0
    for frame in range(200):
        emitted_count += len(live.push({"watts": watts[frame : frame + 1]})["heater"])
        assert frame + 1 - 3 <= emitted_count <= frame + 1


def test_live_frames_without_a_lag_come_early_and_are_those_of_the_best_path():
    model = gmpitch.load("examples/appliances")
    watts, live = model.sample(600, seed=1)["watts"], model.live()
    early = np.concatenate([live.push({"watts": watts[frame : frame + 2]})["heater"] for frame in range(0, 600, 2)])
    assert len(early) > 550
    assert [*early, *live.finish()["heater"]] == model.decode({"watts": watts}).states["heater"].tolist()


@pytest.mark.parametrize("query", ["decode", "posteriors", "filter", "log_likelihood"])
def test_an_unreachable_final_state_is_refused_by_name(query):
    sequences = [{"v": np.zeros((3, 3))}, {"v": np.zeros((2, 3))}]
    with pytest.raises(gmpitch.Error, match=r"`final` states \['c'\] of 'step' cannot be reached.*1 of sequence 1"):
        getattr(create_three_steps(), query)(sequences)


def test_an_unreachable_final_state_is_refused_when_sampling_live_or_labelled():
    model = create_three_steps()
    live = model.live()
    live.push({"v": np.zeros((2, 3))})
    for call in (live.finish, lambda: model.sample(2), lambda: model.log_likelihood({"step": ["a", "a", "b"]})):
        with pytest.raises(gmpitch.Error, match=r"`final` states \['c'\] of 'step'"):
            call()


def test_impossible_evidence_in_the_last_frame_is_not_blamed_on_the_final_states():
    with pytest.raises(gmpitch.Error, match="the evidence is impossible at frame 3"):
        create_three_steps().decode({"v": np.vstack([np.zeros((3, 3)), np.full(3, -np.inf)])})


def test_a_lag_cannot_change_a_static_variable():
    live = create_static_class().live(lag=2)
    scores = np.repeat([[0.0, -1.0], [-9.0, 0.0]], 5, axis=0)
    pieces = [live.push({"v": row[None]})["kind"] for row in scores]
    assert np.concatenate([*pieces, live.finish()["kind"]]).tolist() == [0] * 10


def test_evidence_that_changes_a_static_variable_is_refused_with_its_frame():
    model = create_static_class()
    assert model.decode({"kind": [-1, 1, -1], "v": np.zeros((3, 2))}).states["kind"].tolist() == [1, 1, 1]
    with pytest.raises(gmpitch.Error, match=r"frame 3: .*'kind'.* changes within a sequence"):
        model.decode({"kind": [-1, 1, -1, 0]})
    live = model.live()
    live.push({"kind": [1, -1]})
    with pytest.raises(gmpitch.Error, match="changes within a sequence"):
        live.push({"kind": [0]})


def test_a_static_continuous_variable_is_scored_once_for_each_sequence():
    kind = {"states": 2, "static": True, "cpd": {"type": "table", "probs": [0.5, 0.5]}}
    cpd = {"type": "gaussian", "means": [0, 0], "variances": [1, 1]}
    model = gmpitch.load(
        {"variables": {"kind": kind, "age": {"size": 1, "static": True, "parents": ["kind"], "cpd": cpd}}}
    )
    assert model.log_likelihood([{"age": [0, 0, 0]}, {"age": [2, np.nan]}]) == pytest.approx(-2 - np.log(2 * np.pi))
    assert np.ptp(model.sample(5, seed=0)["age"]) == 0


@pytest.mark.parametrize("lag", [1, 2])
def test_live_blocks_of_a_logit_chain_do_not_restart_it(lag):
    rng = np.random.default_rng(0)
    weights = {"intercepts": rng.normal(size=(2, 2)), "coefficients": rng.normal(size=(2, 2, 1))}
    variables = {
        "u": {"size": 1, "cpd": {"type": "input"}},
        "s": {"states": 2, "parents": [f"s(-{lag})", "u"], "cpd": {"type": "table", "initial": [0.1, 0.9], **weights}},
        "v": {"parents": ["s"], "cpd": {"type": "virtual"}},
    }
    model, evidence = gmpitch.load({"variables": variables}), {"u": rng.normal(size=9), "v": rng.normal(size=(9, 2))}
    live, best = model.live(), model.decode(evidence)
    pieces = [live.push({name: values[t : t + 1] for name, values in evidence.items()})["s"] for t in range(9)]
    assert np.concatenate([*pieces, live.finish()["s"]]).tolist() == best.states["s"].tolist()
    assert live.log_prob == pytest.approx(best.log_prob)
