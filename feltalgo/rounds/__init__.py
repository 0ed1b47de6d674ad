"""The analyst's side: one loop of rounds, whoever trains and aggregates."""
