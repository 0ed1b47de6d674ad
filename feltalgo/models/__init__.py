"""A finished model: its stand-alone file, and the estimator that takes raw columns."""
