# Trains only the pooled speaker encoder of two-voices, at the true pitches. Telling similar voices apart takes far more
# examples than finding their pitches does, and an example costs far less without the harmonic network.
extends: two-voices

variables:
  sound:
    cpd: {network: {fixed_voiceprint: true, phase: {fixed: true}}}

train:
  fine_tuning:
    only_extras: true
    steps: 5200
    batch: 20
    reuse: 5
    replay: 3000
    rate: 0.005
    annealing_fraction: 0.7
    decay: 0.05
  mix:
    ratio: [-7, 7]
    alone: 0
    alike: 0.6
    impostor: 0.04
    conversation:
      speeds: [0.84, 0.92, 1, 1.09, 1.18]
      simultaneous: 0.3
      turn_seconds: [0.6, 3.5]
      gap_seconds: [-0.6, 0.4]
      room: 0.6
  vary:
    intonation: {chance: 0.2}
    excursions: {type: intonation, chance: 0.25, semitones: 4.5, seconds: 1.6}  # Or a raised voice is another talker.
    singing: null
    fluctuation: {chance: 0.45, deviation: 3.5}
  augment:
    no_voice: null
    hum_in_pause: null
    hum_alone: null

tune: null
