"""From a `Dataset` to a `Model`, and from a model to predictions. Start at `learner`."""
