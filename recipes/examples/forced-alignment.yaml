description: forced alignment as in GMTK, where a position in the transcript selects the unit that sounds

variables:
  position:                     # It stays or moves on by one, and must reach the end.
    states: 5
    parents: [position(-1)]
    final: [4]
    cpd:
      type: table
      initial: [1, 0, 0, 0, 0]
      edges: [[0, 0, 0.8], [0, 1, 0.2], [1, 1, 0.8], [1, 2, 0.2], [2, 2, 0.8], [2, 3, 0.2], [3, 3, 0.8], [3, 4, 0.2], [4, 4, 1]]
  unit:                         # The transcript: silence, a, b, a, silence
    states: [silence, a, b]
    parents: [position]
    cpd: {type: deterministic, map: [0, 1, 2, 1, 0]}
  sound:
    size: 1
    parents: [unit]
    cpd: {type: gaussian, means: [0, 3, 6], variances: [1, 1, 1]}
