"""Learners: the analyst's code that turns the sites' sums into a model. No site imports a built-in one.

A learner of one's own needs only the names below; docs/learners.md has an example.
"""

from feltalgo.learners.base import Batch, Fit, Learner, Request, Rows, Step
from feltalgo.sums.layout import Sums, Tensor
from feltalgo.sums.moments import Moments

__all__ = ["Batch", "Fit", "Learner", "Moments", "Request", "Rows", "Step", "Sums", "Tensor"]
