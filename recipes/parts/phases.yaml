# Trains only the phase encoder of two-voices, at the true pitches. Its examples are long, so that each talker says
# several syllables at about the same pitch.
extends: two-voices

variables:
  sound:
    cpd: {network: {fixed_voiceprint: true, pooling: {fixed: true}}}

train:
  fine_tuning: {only_extras: true, steps: 1200, batch: 8, frames: 1024, reuse: 6, replay: 800, rate: 0.005, decay: 0.02}
  seconds: 10.24
  mix:
    alone: 0
    alike: 0.6
    conversation: {speeds: [1], simultaneous: 0.4, turn_seconds: [0.8, 4], gap_seconds: [-0.6, 0.4], room: 0.55}
  vary:
    singing: null
  augment:
    no_voice: null
    hum_in_pause: null
    hum_alone: null

tune: null
