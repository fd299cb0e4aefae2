description: a machine whose phases last for typical times, as a hidden semi-Markov model

variables:
  phase:
    states: [idle, warming, running]
    parents: [phase(-1)]
    cpd:
      type: semi_markov
      durations: negative_binomial
      max_duration: 80
      means: [12, 4, 30]        # of the length minus 1
      sizes: [3, 50, 20]
      initial: [1, 0, 0]
      probs: [[0, 1, 0], [0.1, 0, 0.9], [1, 0, 0]]
  kilowatts:
    size: 1
    parents: [phase]
    cpd: {type: gaussian, means: [0.2, 2.5, 1.5], variances: [0.2, 0.5, 0.5]}
