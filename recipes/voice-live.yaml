description: voice for live input, with 70 ms of delay in all; a causal network, and no transitions to wait for
extends: voice

features:                       # No feature reads more than 35 ms ahead, or differs between live and whole input.
  long: {lookahead: 0.035}
  near: {after: 0, recovery: 0, opening: -300}
  far: {after: 0, opening: -300}

variables:
  change: null
  dummy: null
  sound:
    cpd:
      network: {dilations: [1, 2, 3, 5, 8], half_rate_dilations: [], ahead: 0, short_blocks: true}

track: {lag: 0}

train:
  init: voice
  fine_tuning: {steps: 5500, rate: 0.0015}
  augment:
    hum_in_pause: {rectified: 0}

tune:
  variables.dummy.cpd.weight: null
