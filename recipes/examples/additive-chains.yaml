description: Ghahramani and Jordan's factorial HMM, whose chains each add a term to the mean

variables:
  a: {states: 2, parents: [a(-1)], cpd: {type: table}}
  b: {states: 2, parents: [b(-1)], cpd: {type: table}}
  c: {states: 2, parents: [c(-1)], cpd: {type: table}}
  y:
    size: 4
    parents: [a, b, c]
    cpd: {type: gaussian, additive: true, covariance: full}

inference: {method: exact}      # `mean_field` costs in proportion to the chains, for when their joint states are too many.
