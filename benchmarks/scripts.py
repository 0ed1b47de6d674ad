"""What each timed Python process does: scripts.py NAME '[ARGUMENT, ...]'. Each imports only what it needs."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any


def _read(path: str, reader: str = "polars") -> Any:
    library = __import__(reader)
    return library.read_parquet(path) if path.endswith(".parquet") else library.read_csv(path)


def parse(path: str) -> None:
    _read(path)


def pooled(path: str, definition: dict[str, Any], reader: str = "polars", evaluate: bool = False) -> None:
    """The same model from one table in memory, with no privacy."""
    from importlib import import_module

    table, name = _read(path, reader), definition["model_name"]
    if name == "Std":
        return table["y"].std()
    if reader == "pandas":
        y, X = table.pop("y"), table
    else:
        text = [column for column, kind in table.schema.items() if not kind.is_numeric()]
        table = table.to_dummies(text) if text else table
        if name == "Summary":
            table.describe(), table.corr(), [column.hist(bin_count=32) for column in table]
            return None
        y, X = table["y"].to_numpy(), table.drop("y").to_numpy()
    module = {
        "GaussianNB": "naive_bayes",
        "LinearDiscriminantAnalysis": "discriminant_analysis",
        "MLPClassifier": "neural_network",
        "MLPRegressor": "neural_network",
        "NearestCentroid": "neighbors",
        "PCA": "decomposition",
    }.get(name, "linear_model")
    model = getattr(import_module(f"sklearn.{module}"), name)(**definition["init_params"])
    if not evaluate:
        return model.fit(X, y)
    held = len(y) // 5
    return model.fit(X[held:], y[held:]).score(X[:held], y[:held])


def federated(job: dict[str, Any], paths: list[str]) -> None:
    import feltalgo

    feltalgo.run(job, [_read(path) for path in paths], progress=None)


def use(path: str, key: str | None = None, table: str | None = None, out: str | None = None) -> None:
    """Load our model or a pickle; then score a table, or write the model out again."""
    if path.endswith(".pickle"):
        import pickle

        with open(path, "rb") as file:
            model = pickle.load(file)
    else:
        import feltalgo

        model = feltalgo.load_model(path, key)
    if table:
        import polars

        polars.DataFrame({"y": model.predict(_read(table).drop("y"))}).write_csv(out)
    elif out and path.endswith(".pickle"):
        with open(out, "wb") as file:
            pickle.dump(model, file)
    elif out:
        feltalgo.save_model(model, out)


def _print_fastest(work: Callable[[], Any]) -> None:
    times = []
    for _ in range(9):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    print(min(times))


def mask(n_weights: int) -> None:
    import numpy as np

    from feltalgo.protocol.keys import PrivateKey
    from feltalgo.protocol.update import Update

    weights, analyst = np.random.default_rng(0).standard_normal(n_weights), PrivateKey.generate().public
    _print_fastest(lambda: Update(analyst, "salt").add({}, np.array([], object), weights))


def mask_flower(n_weights: int) -> None:
    """The masking stage of one client in three, the fewest that SecAgg+ allows, with Flower's default ranges."""
    from importlib import import_module

    import numpy as np
    from flwr.common import ndarrays_to_parameters
    from flwr.common.secure_aggregation.secaggplus_constants import Key

    client = import_module("flwr.client.mod.secure_aggregation.secaggplus_mod")
    settings = {Key.SAMPLE_NUMBER: 3, Key.SHARE_NUMBER: 3, Key.THRESHOLD: 2, Key.MAX_WEIGHT: 1000.0}
    settings |= {Key.CLIPPING_RANGE: 8.0, Key.TARGET_RANGE: 2**22, Key.MOD_RANGE: 2**32}
    states = [client.SecAggPlusState(nid=i) for i in range(3)]
    keys = {str(state.nid): list(client._setup(state, settings).values()) for state in states}
    shares = [client._share_keys(state, keys) for state in states]
    for_first = [sent[Key.CIPHERTEXT_LIST][sent[Key.DESTINATION_LIST].index(0)] for sent in shares[1:]]
    received = {Key.CIPHERTEXT_LIST: for_first, Key.SOURCE_LIST: [1, 2]}
    weights = ndarrays_to_parameters([np.random.default_rng(0).standard_normal(n_weights)])
    _print_fastest(lambda: client._collect_masked_vectors(states[0], received, 100, weights))


if __name__ == "__main__":
    globals()[sys.argv[1]](*json.loads(sys.argv[2]))
