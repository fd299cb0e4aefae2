description: moveHMM's elk, whose distance from water changes how they switch between two kinds of movement

variables:
  dist_water: {size: 1, cpd: {type: input}}
  behaviour:
    states: 2
    parents: [behaviour(-1), dist_water]
    cpd: {type: table}
  step:
    size: 1
    parents: [behaviour]
    cpd: {type: gamma, zero_inflated: true}
  angle:
    size: 1
    parents: [behaviour]
    cpd: {type: von_mises}
