"""The judge: a model, or the suite's own code, that grades an answer by a rubric."""
