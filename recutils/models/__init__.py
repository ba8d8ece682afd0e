"""One file for each family of models, and what all models share."""
