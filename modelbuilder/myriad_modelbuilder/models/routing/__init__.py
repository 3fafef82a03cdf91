"""Routes: model names that stand for several models, and the fitting of their choices."""
