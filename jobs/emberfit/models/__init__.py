"""Model families, their grid search, and the fitted pipeline."""
