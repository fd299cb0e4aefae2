"""The power features, on signals whose level is known at every frame."""

import numpy as np
import pytest
from scipy.ndimage import maximum_filter1d, minimum_filter1d

POWER = {"power": {"type": "power"}}


def create_signal(*segments):
    """A constant for each (mean square, seconds). The changes fall on the boundaries between rows."""
    return np.concatenate([np.full(round(seconds * 8000), power**0.5) for power, seconds in segments])[40:]


def create_syllables(power, count):
    return [(power, 0.2), (power / 1000, 0.2)] * count


@pytest.fixture
def compute_level(compute_feature):
    def compute(*segments, **options):
        return compute_feature(create_signal(*segments), streams=POWER, type="level", input="power", **options)[:, 0]

    return compute


@pytest.mark.parametrize("rate", [8000, 9000])
def test_power_is_a_weighted_mean_of_three_hops(compute_feature, rate):
    samples, hop_length = np.random.default_rng(0).standard_normal(rate), rate // 100
    window = np.repeat([1, 2, 1], hop_length) / (4 * hop_length)
    expected = [window @ samples[t * hop_length - 3 * hop_length // 2 :][: len(window)] ** 2 for t in range(2, 98)]
    np.testing.assert_allclose(compute_feature(samples, rate, type="power")[2:98, 0], expected, rtol=1e-5)


def test_level_is_a_running_maximum_of_sustained_power(compute_feature, samples):
    power = compute_feature(samples, type="power")[:, 0]
    sustained = minimum_filter1d(power, 7, origin=3, mode="nearest")
    expected = maximum_filter1d(sustained, 41, origin=10, mode="nearest")
    level = compute_feature(samples, streams=POWER, type="level", input="power", before=0.3, after=0.1)
    np.testing.assert_array_equal(level[:, 0], expected)


def test_click_does_not_raise_the_level(compute_level):
    assert compute_level((0.01, 1), (100, 0.03), (0.01, 1)).max() == pytest.approx(0.01)


def test_floor_holds_over_a_steady_pause_and_not_over_quiet_speech(compute_level):
    assert compute_level(*create_syllables(1, 3), (1e-4, 4), floor=0.1)[400] == pytest.approx(0.1)
    assert compute_level(*create_syllables(1, 3), *create_syllables(1e-4, 10), floor=0.1)[400] == pytest.approx(1e-4)


def test_steady_raises_the_level_only_if_nothing_varies(compute_level):
    assert compute_level((0.01, 3), floor=0.1, steady=30)[150] == pytest.approx(0.3)
    assert compute_level(*create_syllables(0.01, 8), floor=0.1, steady=30)[150] == pytest.approx(0.01)


def test_recovery_forgets_a_loud_passage_before_a_quiet_one(compute_level):
    segments = [*create_syllables(1, 3), *create_syllables(1e-3, 10)]
    assert compute_level(*segments, after=0.15)[150] == pytest.approx(1)
    assert compute_level(*segments, after=0.15, recovery=0.1)[150] == pytest.approx(1e-3)


def test_live_level_starts_at_the_opening(compute_level):
    assert compute_level((1e-6, 1), opening=-20, live=True)[50] == pytest.approx(0.01)
    assert compute_level((1e-6, 1), opening=-20)[50] == pytest.approx(1e-6)


def test_loudness_is_in_units_of_20_db_down_to_70_db(compute_feature):
    streams = POWER | {"level": {"type": "level", "input": "power", "before": 5}}
    samples = create_signal((4, 1), (0.4, 1), (4e-4, 1), (0, 1))
    loudness = compute_feature(samples, streams=streams, type="loudness", input="power", level="level")
    np.testing.assert_allclose(loudness[50::100, 0], [0, -0.5, -2, -3.5], atol=1e-5)


def test_power_change_is_the_normalised_difference(compute_feature):
    """Around a step from 1 to 9, the power's three-hop window gives 1, 3, 7, 9."""
    samples = create_signal((1, 0.5), (9, 0.5))
    changes = compute_feature(samples, streams=POWER, type="power_change", input="power")
    np.testing.assert_allclose(changes[48:53, 0], [0, 2 / 4, 4 / 10, 2 / 16, 0], atol=1e-6)
    changes = compute_feature(samples, streams=POWER, type="power_change", input="power", level="power", ballast=2)
    assert changes[50, 0] == pytest.approx(4 / 24)
