"""Numerical methods. The analyst uses them, and so does a trusted site that is asked for a fit of its own."""
