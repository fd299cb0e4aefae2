description: a light that holds each colour for exactly four frames, by a deterministic counter, seen by a poor camera

variables:
  timer:
    states: 4
    parents: [timer(-1)]
    cpd: {type: deterministic, map: [1, 2, 3, 0], initial: [0.25, 0.25, 0.25, 0.25]}
  light:                        # It moves on when the timer comes round to 0.
    states: [red, green, amber]
    parents: [timer, light(-1)]
    cpd:
      type: deterministic
      map: [[1, 2, 0], [0, 1, 2], [0, 1, 2], [0, 1, 2]]
      initial: [[0.4, 0.4, 0.2], [0.4, 0.4, 0.2], [0.4, 0.4, 0.2], [0.4, 0.4, 0.2]]
  camera:
    states: [red, green, amber]
    parents: [light]
    cpd: {type: table, probs: [[0.6, 0.1, 0.3], [0.1, 0.7, 0.2], [0.3, 0.1, 0.6]]}
