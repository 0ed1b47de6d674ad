"""The two compute jobs: train, beside a private table, and aggregate. Neither imports the other."""
