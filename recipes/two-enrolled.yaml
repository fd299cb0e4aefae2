description: two-voices, fine-tuned on a pair of talkers, with a classifier that tells them apart
extends: two-voices

variables:
  sound:
    cpd: {network: {enrolled: true}}

speakers:
  variables:
    enrolled:                   # The classifier's logit. The talkers' means still adapt to each recording.
      feature: classifier
      parents: [talker]
      cpd: {type: virtual, weight: 0.5}

train:
  init: two-voices
  enrol: 2
  labels: [voice, rapt]         # They differ at the edges of voicing, which are then neither taught nor tuned for.
  least_seconds: 10
  fine_tuning: {steps: 2000, minutes: 8, reuse: 2, rate: 0.0015}
  dev_examples: 20
  mix:
    alone: 0.03
    conversation: {speeds: [1], simultaneous: 0.75, room: 0.15}
  vary:
    intonation: {chance: 0.3, semitones: 1}
    singing: null
    equaliser: {chance: 0.6, roughness: 5, slope: 2.5}    # Each talker's own, so the microphone does not tell who is who
  augment:
    noise: {chance: 0.15}
    hum_alone: {chance: 0.02}
    equaliser: null
    telephone: {chance: 0.04}
