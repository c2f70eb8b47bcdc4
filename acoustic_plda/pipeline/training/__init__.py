"""From labelled data to a model: settings, stages, folds and held-out validation."""
