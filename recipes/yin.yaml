description: the first paper's next step, its graph on YIN scores, with spectral change beside power change
extends: nccf

features:
  clipped: null
  periodicity: {type: yin, input: band, grid: pitch, window: 0.012, level: level, ballast: 0.009, tilt: 0.22}
  spectrum: {type: spectrogram, window: 0.016, level: level, floor: 1e-3}
  spectral_change: {type: spectral_change, input: spectrum}

variables:
  spectral_change:
    feature: spectral_change
    parents: [change]
    cpd: {type: gaussian, tied: [variances]}

tune:
  variables.spectral_change.cpd.weight: [0, 1]
