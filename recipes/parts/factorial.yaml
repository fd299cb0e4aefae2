description: the factorial HMM of Liu and Wang, a Markov chain of 68 pitch states for each talker, without an emission

audio: {rate: 16000}

features:
  clean: {type: bandpass, low: 30}
  power: {type: power, input: clean}
  level: {type: level, input: power, before: 1.5, after: 1.5, floor: 0.1}

variables:
  pitch_1:
    states: &grid {grid: octaves, fmin: 60, fmax: 404, per_octave: 24}
    parents: [pitch_1(-1)]
    cpd: {type: table, smoothing: 0.01}
  pitch_2:
    states: *grid
    parents: [pitch_2(-1)]
    cpd: {type: table, smoothing: 0.01}

train:
  enrol: 2
  least_seconds: 10
  mix: {ratio: [-2, 2]}
