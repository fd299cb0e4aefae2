"""Pitch scales, against Praat's formulas."""

import numpy as np
import pytest
from parselmouth.praat import run

from gmpitch.pitch.scales import convert_hz_to_erb, convert_hz_to_midi, convert_midi_to_hz


@pytest.mark.parametrize("hertz", [55.0, 1234.5])
def test_erb_and_semitones_agree_with_praat(hertz):
    _, output = run(f'writeInfo: hertzToErb({hertz}), " ", hertzToSemitones({hertz})', capture_output=True)
    semitones = convert_hz_to_midi(hertz) - convert_hz_to_midi(100)
    assert [convert_hz_to_erb(np.array(hertz)), semitones] == pytest.approx([float(word) for word in output.split()])
    assert convert_midi_to_hz(convert_hz_to_midi(hertz)) == pytest.approx(hertz)
