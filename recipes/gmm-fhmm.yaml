description: Wohlmayr, Stark and Pernkopf's factorial HMM, whose MIXMAX emission joins the two talkers' chains
extends: parts/factorial

features:
  spectrum: &spectrum {type: spectrogram, level: level, window: 0.04, padding: 1.6, fmax: 1500, floor: 1e-5}
  spectrum_1: {<<: *spectrum, input: talker_1}      # Each talker before mixing, which only training hears
  spectrum_2: {<<: *spectrum, input: talker_2}

variables:
  source_1:
    feature: spectrum_1
    parents: [pitch_1]
    cpd: &source {type: mixture, components: 12, floor: 0.02}
  source_2:
    feature: spectrum_2
    parents: [pitch_2]
    cpd: *source
  spectrum:                     # In each bin, the larger of the two. `keep` components of each survive pruning.
    feature: spectrum
    parents: [pitch_1, pitch_2]
    cpd: {type: mixmax, sources: [source_1, source_2], keep: 64}

track: {read: state, smooth: 3}

train: {examples: 400, dev_examples: 16, iterations: 15, tolerance: 0.01, restarts: 1}

tune:
  variables.spectrum.cpd.weight: [0.02, 0.8]
  variables.pitch*.cpd.offsets.unvoiced: [-2, 4]
