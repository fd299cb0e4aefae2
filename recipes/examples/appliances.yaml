description: a factorial HMM that tells which appliances are on from one power meter

variables:
  fridge:
    states: [off, on]
    parents: [fridge(-1)]
    cpd: {type: table, initial: [0.6, 0.4], probs: [[0.96, 0.04], [0.06, 0.94]]}
  heater:
    states: [off, low, high]
    parents: [heater(-1)]
    cpd: {type: table, initial: [0.8, 0.1, 0.1], probs: [[0.98, 0.01, 0.01], [0.03, 0.95, 0.02], [0.02, 0.05, 0.93]]}
  watts:
    size: 1
    parents: [fridge, heater]
    cpd:
      type: gaussian
      means: [[[20], [220], [420]], [[140], [340], [540]]]
      variances: [3600]
      tied: [variances]
