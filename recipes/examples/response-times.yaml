description: depmixS4's speed-accuracy trade-off, in which the reward for accuracy drives the transitions

variables:
  Pacc: {size: 1, cpd: {type: input}}
  mode:                         # Guessing or responding to the stimulus. depmixS4 reads the previous trial's reward.
    states: 2
    parents: [mode(-1), Pacc(-1)]
    cpd: {type: table}
  rt:                           # Log response time
    size: 1
    parents: [mode]
    cpd: {type: gaussian}
