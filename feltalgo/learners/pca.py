"""Principal components from the pooled moments."""

import numpy as np

from feltalgo.documents import BOOLEAN, NOT_NEGATIVE, NULL, Rule, one_of
from feltalgo.errors import JobError
from feltalgo.learners.base import COUNT, SEED, Fit, Rows, Step
from feltalgo.learners.moments import Moments
from feltalgo.learners.regressors import FromMoments
from feltalgo.learners.sums import Sums


class PCA(FromMoments):
    estimator = "sklearn.decomposition.PCA"
    task = "features"
    parameters = {
        "n_components": COUNT
        | Rule("a share between 0 and 1", lambda v: type(v) is float and 0 < v < 1)
        | NULL,
        "whiten": BOOLEAN,
        "copy": BOOLEAN,
        "svd_solver": one_of("auto", "full", "covariance_eigh", "arpack", "randomized"),
        "iterated_power": COUNT | one_of("auto"),
        "n_oversamples": COUNT,
        "power_iteration_normalizer": one_of("auto", "QR", "LU", "none"),
        "tol": NOT_NEGATIVE,
        "random_state": SEED,
    }

    def contribute(self, rows: Rows, step: Step) -> Sums:
        return {"rows": sum((Moments.of(batch.X) for batch in rows), Moments.empty(step.schema.n_features))}

    def finish(self, total: Sums, step: Step) -> Fit:
        moments = total["rows"]
        most = min(round(moments.count), step.schema.n_features)
        _, singular, components = np.linalg.svd(moments.root())
        if not singular[0]:
            raise JobError("Every column is constant, so there are no components. Choose other columns.")
        components *= np.sign(components[np.arange(len(components)), np.abs(components).argmax(axis=1)])[
            :, None
        ]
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
