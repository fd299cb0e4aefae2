description: market regimes, learned from nothing but two correlated returns and whether trading was heavy

variables:
  regime:
    states: 3
    parents: [regime(-1)]
    cpd: {type: table, smoothing: 0.1}
  returns:                      # In a table, the columns returns_1 and returns_2
    size: 2
    parents: [regime]
    cpd: {type: gaussian, covariance: full}
  volume:
    states: [light, heavy]
    parents: [regime]
    cpd: {type: table, smoothing: 0.1}
