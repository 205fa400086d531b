"""The posteriors of the Bayesian partially linear model, and their hyperparameters."""
