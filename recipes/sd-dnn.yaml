description: Liu and Wang's speaker-dependent DNN for one talker; two of these decode a mixture together
extends: spd-dnn

variables:
  pitch_1: null
  pitch_2: null
  pitch:
    states: {grid: octaves, fmin: 60, fmax: 404, per_octave: 24}
    parents: [pitch(-1)]
    cpd: {type: table, smoothing: 0.01}
  sound:
    parents: [pitch]
    cpd: {network: {dropout: 0}}

track: {unison_cost: 30}        # Otherwise both talkers' models often report the only voice of a frame.

train:
  enrol: 1                      # The data's other speakers are the interferers.
  neural: {steps: 11000, minutes: 8.3, reuse: 2}
  mix: {ratio: [-4, 2], alike: 0.3, impostor: 0.3}
  vary:                         # Each talker's own, since a partner may share a microphone that no interferer has
    equaliser: {chance: 0.7, roughness: 5, slope: 2}
