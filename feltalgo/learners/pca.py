"""Principal components: the eigenvectors of the pooled covariance."""

import numpy as np

from feltalgo.errors import JobError
from feltalgo.learners.base import Fit
from feltalgo.learners.built_in import Answer, BuiltIn
from feltalgo.solvers.least_squares import root


class PCA(BuiltIn):
    def estimate(self, answer: Answer) -> Fit:
        moments = answer.sums["rows"]
        most = min(round(moments.count), answer.schema.n_features)
        _, singular, components = np.linalg.svd(root(moments))
        if not singular[0]:
            raise JobError("Every column is constant, so there are no components. Choose other columns.")
        # As in scikit-learn, the largest entry of each component is positive.
        largest = components[np.arange(len(components)), np.abs(components).argmax(axis=1)]
        components *= np.sign(largest)[:, None]
        variance = singular[:most] ** 2 / (moments.count - 1)
        share = variance / variance.sum()
        n = self.params.get("n_components") or most
        if n > most:
            raise JobError(f"'n_components' is more than the {most} that the tables have. Lower it.")
        if n < 1:
            n = min(int(np.searchsorted(share.cumsum(), n, side="right")) + 1, most)
        return Fit(
            {
                "components_": components[:n],
                "mean_": moments.mean,
                "explained_variance_": variance[:n],
                "explained_variance_ratio_": share[:n],
                "singular_values_": singular[:n],
                "noise_variance_": variance[n:].mean() if n < most else 0.0,
                "n_components_": n,
                "n_samples_": round(moments.count),
            }
        )
