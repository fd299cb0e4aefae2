description: the graphical-model tracker of Li, Malkin and Bilmes

audio: {rate: 8000, reach: 8}

features:
  band: {type: bandpass, low: 50, high: 400}
  clipped: {type: centre_clip, input: band, share: 0.22}
  power: {type: power, input: band}
  level: {type: level, input: power, before: 1.0, after: 0.15, recovery: 0.1, floor: 0.4, steady: 30}
  periodicity:
    {type: nccf, input: clipped, grid: pitch, window: 0.015, step: 3, level: level, ballast: 0.004, tilt: 0.35}
  power_change: {type: power_change, input: power, level: level}

variables:
  pitch:                        # Q: unvoiced, or one of 144 periods. `step: 2` halves the grid.
    states: {grid: periods, rate: 8000, fmin: 50, fmax: 500, step: 1}
    cpd: {type: table, smoothing: 1, even: {unvoiced: 100000}, weight: 0, offsets: {unvoiced: -1}}
  change:                       # D: onset, offset, or the size of the change in period
    states: 145
    parents: [pitch(-1), pitch]
    cpd: {type: deterministic, function: pitch_change}
  dummy:                        # Always 1: soft evidence for the changes that were common in training
    states: 2
    observed: 1
    parents: [change]
    cpd: {type: share, smoothing: 1, weight: 0.8}
  periodicity:                  # A voiced state expects 1 at its own period; unvoiced expects a low maximum
    feature: periodicity
    parents: [pitch]
    cpd: {type: matched, mean: 1, fixed: [mean]}
  power_change:
    feature: power_change
    parents: [change]
    cpd: {type: gaussian, tied: [variances], weight: 0.2}

track: {read: peak, lag: 0.06}

# A missed frame costs twice as much as a false one, and F1 is left out: both keep the weak edges of voicing.
train:
  objective: {FFE: 1, missed: 1}

# With every weight at 1, as in the paper, all frames decode as unvoiced. `learn` searches these ranges on dev data.
tune:
  variables.pitch.cpd.offsets.unvoiced: [-4, 2]
  variables.dummy.cpd.weight: [0.1, 2]
  variables.power_change.cpd.weight: [0, 1]
