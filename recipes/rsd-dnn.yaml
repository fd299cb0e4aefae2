description: Liu and Wang's regularised speaker-dependent DNN, which also learns the interferer's pitch
extends: sd-dnn

variables:
  sound:
    cpd: {spare_heads: 1}
