description: Russell and Norvig's umbrella world, in which a guard infers the weather from what the director carries

variables:
  rain:
    states: [wet, dry]
    parents: [rain(-1)]
    cpd: {type: table, initial: [0.5, 0.5], probs: [[0.7, 0.3], [0.3, 0.7]]}
  umbrella:
    states: [yes, no]
    parents: [rain]
    cpd: {type: table, probs: [[0.9, 0.1], [0.2, 0.8]]}
