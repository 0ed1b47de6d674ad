"""Federated learning for Ocean Protocol compute-to-data."""
