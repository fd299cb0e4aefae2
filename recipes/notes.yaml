description: notes from a pitch track; `Track.segment_notes` computes the evidence and decodes it

variables:
  phase:                        # A note starts at the centre of each run of `onset`, which is labelled 50 ms wide.
    states: [rest, onset, sustain]
    parents: [phase(-1)]
    cpd: {type: table, smoothing: 0.01, weight: 0.5, offsets: {onset: 1.5}}
  contour:                      # Voicing, and changes of pitch and of level, every 10 ms
    size: 11
    parents: [phase]
    cpd:
      type: neural
      prior_exponent: 0
      network: {type: mlp, layers: 3, units: 96, neighbours: 16}

train:
  neural: {steps: 8000, batch: 128, frames: 4, optimiser: muon, rate: 0.003, decay: 0.1}
