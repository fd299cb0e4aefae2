description: a genome's segments of differing base composition

variables:
  segment:
    states: 2
    parents: [segment(-1)]
    cpd: {type: table}
  base:
    states: [A, C, G, T]
    parents: [segment]
    cpd: {type: table}
