"""Learners: what a site adds to the sum, and how the sum becomes a model.

A learner of one's own needs only the names below; docs/learners.md has an example.
"""

from feltalgo.learners.base import Batch, Fit, Learner, Request, Rows, Step
from feltalgo.learners.moments import Moments
from feltalgo.learners.sums import Sums

__all__ = ["Batch", "Fit", "Learner", "Moments", "Request", "Rows", "Step", "Sums"]
