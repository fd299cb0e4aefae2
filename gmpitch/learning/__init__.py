"""The one trainer: EM (of which ML is the case with nothing hidden), neural training, and the tuning of weights."""
