description: a Markov-switching regression of y on x and on its own previous value

variables:
  x: {size: 1, cpd: {type: input}}
  regime:
    states: 2
    parents: [regime(-1)]
    cpd: {type: table, initial: stationary}
  y:                            # `tied: [coefficients]` or `tied: [variances]` keeps those from switching.
    size: 1
    parents: [regime, x, y(-1)]
    cpd: {type: gaussian}
