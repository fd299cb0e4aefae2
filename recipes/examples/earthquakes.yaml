description: Zucchini and MacDonald's Poisson HMM of the yearly count of major earthquakes

variables:
  activity:
    states: 3
    parents: [activity(-1)]
    cpd: {type: table}          # `initial: stationary` gives the book's stationary model
  count:
    size: 1
    parents: [activity]
    cpd: {type: poisson}
