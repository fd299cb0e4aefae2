description: Liu and Wang's speaker-pair-dependent DNN, which is trained on mixtures of its two talkers
extends: parts/factorial

features:
  cochleagram: {type: cochleagram, input: clean, level: level, channels: 64, fmin: 50, fmax: 8000}

variables:
  sound:                        # One head of 68 outputs, and so one factor, for each parent
    feature: cochleagram
    parents: [pitch_1, pitch_2]
    cpd:
      type: neural
      network: {type: mlp, neighbours: 5, layers: 4, units: 1024, dropout: 0.2}

# The paper reports each state's own frequency, smoothed over three frames: {read: state, smooth: 3}.
track: {read: mean}

train:
  examples: 500
  dev_examples: 40
  neural: {steps: 3000, minutes: 8.5, batch: 128, frames: 4, optimiser: adam, rate: 0.001, decay: 0.1, loss: cross-entropy}
  vary:
    speed: {chance: 0.5, factor: [0.95, 1.05]}

tune:
  variables.sound.cpd.prior_exponent: [0, 1]
  variables.sound.cpd.weight: [0.5, 6]
  variables.pitch*.cpd.offsets.unvoiced: [-3, 3]
