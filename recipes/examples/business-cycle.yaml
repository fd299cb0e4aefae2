description: Hamilton's model of GNP growth, an autoregression about a mean that switches between two regimes

variables:
  regime:
    states: 2
    parents: [regime(-1)]
    cpd: {type: table, initial: stationary}
  growth:
    size: 1
    parents: [regime, growth(-1), growth(-2), growth(-3), growth(-4)]
    cpd: {type: gaussian, mean_adjusted: true, tied: [coefficients, variances]}
