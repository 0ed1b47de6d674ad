"""Real tables cut by columns, the pooled answer for them, and sites that are run by hand."""

import base64
import hashlib
import json
import os
from functools import reduce

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import feltalgo
from feltalgo.protocol.global_model import unmask
from feltalgo.protocol.opening import Opened
from feltalgo.protocol.state import KEY_VARIABLE, State
from feltalgo.site.packing import pack
from tests import support


def job(name, target=None, params=None, vertical=None, **more):
    return support.job(name, target, params, vertical={"id": "id", **(vertical or {})}, **more)


def by_columns(table, target, n_sites=2, share=0.85):
    """Each site has some of the columns, and its own shuffled share of the rows. The last has the target."""
    features = [name for name in table.columns if name != target]
    table = table.assign(id=[f"person-{i:05}" for i in range(len(table))])
    columns = [["id", *features[site::n_sites]] for site in range(n_sites)]
    columns[-1] += [target] if target else []
    return [table[own].sample(frac=share, random_state=site) for site, own in enumerate(columns)]


def joined(sites):
    return reduce(lambda left, right: left.merge(right, on="id"), sites).set_index("id").sort_index()


def pooled(estimator, rows, target, drop=None):
    X = rows.drop(columns=target or [])
    text = [name for name in X.columns if not pd.api.types.is_numeric_dtype(X[name])]
    encoder = OneHotEncoder(sparse_output=False, drop=drop)
    columns = make_column_transformer((encoder, text), remainder=SimpleImputer())
    return make_pipeline(columns, estimator).fit(X, rows[target] if target else None)


def assert_matches(model, expected, rows, target):
    X = rows[list(model.feature_names_in_)]
    error = np.abs(model.predict(X) - expected.predict(rows.drop(columns=target))).max()
    assert error < 1e-8 * rows[target].std()
    assert model.report_["n_rows"] == len(rows)


def offer(table, target=None, **more):
    features = [name for name in table.columns if name not in ("id", target)]
    return {"id": "id", "features": features, "target": target if target in table else None, **more}


def policies(sites, target, key=None, rules=None, **more):
    key = key or support.PrivateKey.generate().public
    offers = (offer(site, target, sites=len(sites), **more) for site in sites)
    return [feltalgo.Policy(aggregation_key=key, vertical=one, **(rules or {})) for one in offers]


class Federation:
    """Packed tables under their policies, with each round's state made by hand as any analyst could."""

    def __init__(self, by_hand, sites, target, model="Ridge", read=None, **more):
        self.hand, self.link_key = by_hand, os.urandom(32)
        self.read = read or feltalgo.ReadOptions()
        self.tables = [self.pack(site) for site in sites]
        self.policies = policies(sites, target, by_hand.aggregator.public, **more)
        features = [name for site in sites for name in site.columns if name not in ("id", target)]
        self.job = support.job(model, target, features=features, vertical={})
        self.state = {"step": "match", "predicting": False, "nonce": "00"}

    def pack(self, table, link_key=None):
        folder = self.hand.folder({"table.csv": table})
        pack(folder / "table.csv", folder / "packed", self.read, link_key or self.link_key)
        return folder / "packed"

    def train(self, site, **state):
        encrypted, os.environ[KEY_VARIABLE] = State(self.state | state).encrypt()
        job = self.job | {"round": 1 + ("list" in state), "state": base64.b64encode(encrypted).decode()}
        policy = self.hand.folder({"policy": self.policies[site].dumps()}) / "policy"
        pinned = hashlib.sha256(policy.read_bytes()).hexdigest()
        return self.hand.train(job, self.tables[site], "--policy", policy, "--policy-sha256", pinned)

    def updates(self, **state):
        results = [self.train(site, **state) for site in range(len(self.tables))]
        assert [code for code, _ in results] == [0] * len(results)
        return [path for _, path in results]

    def summed(self, updates):
        code, path = self.hand.aggregate(updates)
        assert code == 0
        with path.open("rb") as file:
            return unmask(file, self.hand.analyst, "model")

    def match(self):
        """The state of the second round."""
        self.reply = json.loads(self.summed(self.updates()).reply)
        return {"step": "cross", "list": self.reply["list"]}

    def as_aggregator(self, update):
        """All that the aggregator can read of an update: its header and its body's words."""
        with update.open("rb") as file:
            opened = Opened(file, self.hand.aggregator, "update")
            return opened.header.values, opened.read(opened.size // 8)
