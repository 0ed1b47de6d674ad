"""A federation on a local chain: two nodes, the published algorithms, and three sites' tables."""

import copy
import io
import json
import os
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest import mock

import ecies
import numpy as np
from sklearn.datasets import load_diabetes

import feltalgo
from feltalgo.cli import main
from feltalgo.ocean import OceanSettings
from feltalgo.protocol.keys import PrivateKey
from tests.ocean.stand_in import StandIn
from tests.ocean.web import WebFolder

IMAGE = "registry.invalid/feltalgo@sha256:" + "ab" * 32
FAST = 6000
"""Requests a minute, so that polling does not slow the tests."""

TABLE = load_diabetes(as_frame=True).frame
FEATURES = list(TABLE.columns[:-1])
TABLE["high"] = (TABLE.target > 140).astype(int)
X = TABLE[FEATURES]


def job(name="Ridge", target="target", rounds=None, **parameters):
    definition = {"model_type": "sklearn", "model_name": name, "init_params": parameters}
    return {"model_definition": definition, "target_column": target, "features": FEATURES} | (
        {"rounds": rounds} if rounds else {}
    )


class Done(NamedTuple):
    code: int
    out: str
    err: str


def cli(*arguments, wallet=None):
    out, err = io.StringIO(), io.StringIO()
    variables = {"FELTALGO_WALLET_KEY": wallet.key.hex()} if wallet else {}
    with mock.patch.dict(os.environ, variables), redirect_stdout(out), redirect_stderr(err):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as exit:
            code = exit.code
    return Done(code, out.getvalue(), err.getvalue())


def ok(*arguments, wallet=None):
    done = cli(*arguments, wallet=wallet)
    assert done.code == 0, done.err
    return done


class World:
    def __init__(self, chain, folder):
        self.chain, self.folder, self.web = chain, folder, WebFolder()
        self.nodes = [StandIn(chain, folder / f"node-{number}") for number in (1, 2)]
        self.node = self.nodes[0]
        self.publisher, self.owner = chain.wallet(), chain.wallet()
        self.key_file = folder / "aggregation.key"
        self.key = PrivateKey.generate()
        self.key.save(self.key_file)
        self.policy = self.write_policy(weights=True)
        published = self.publish_algorithms(self.policy, "--open")
        self.training, self.aggregation = published["training"], published["aggregation"]
        self.parts = [TABLE[:60], TABLE[60:200], TABLE[200:]]
        nodes = [self.node, self.node, self.nodes[1]]
        self.sites = [
            self.publish_table(part, node=node) for part, node in zip(self.parts, nodes, strict=True)
        ]

    def reset(self, folder):
        for node in self.nodes:
            node.released.set()
            node.reset()
        self.run_folder = folder / "run"
        self.analyst = self.chain.wallet(tokens=1000)

    def close(self):
        for server in (*self.nodes, self.web):
            server.close()

    def access(self, *nodes):
        named = [flag for node in nodes or [self.node] for flag in ("--node", node.url)]
        return [*named, "--rpc", self.chain.url, "--requests-per-minute", FAST]

    def host(self, content, name):
        return self.web.put(f"/{os.urandom(8).hex()}/{name}", content)

    def write_policy(self, **rules):
        path = self.folder / f"policy-{os.urandom(4).hex()}.json"
        path.write_bytes(feltalgo.Policy(**{"aggregation_key": self.key.public} | rules).dumps())
        return path

    def algorithms_command(self, policy, *flags, nodes=None):
        url = self.host(policy.read_bytes(), "policy.json")
        command = ["publish", "algorithms", "--image", IMAGE, "--policy", policy, "--policy-url", url]
        return [*command, *self.access(*(nodes or self.nodes)), "--addresses", self.chain.addresses, *flags]

    def publish_algorithms(self, policy, *flags, nodes=None):
        return json.loads(
            ok(*self.algorithms_command(policy, *flags, nodes=nodes), wallet=self.publisher).out
        )

    def table_command(self, part, *flags, node=None, algorithm=None):
        content = part if isinstance(part, bytes) else part.to_csv(index=False).encode()
        url = self.host(content, "table.csv") + "?token=table-token-CANARY"
        command = [
            "publish",
            "table",
            "--url",
            url,
            "--name",
            "A site",
            "--algorithm",
            algorithm or self.training,
        ]
        return [*command, *self.access(node or self.node), "--addresses", self.chain.addresses, *flags]

    def publish_table(self, part, *flags, **where):
        return json.loads(ok(*self.table_command(part, *flags, **where), wallet=self.owner).out)["table"]

    def index_table(self, part=None, **service):
        """A copy of the first site put straight into its node's index, which is quicker than publishing."""
        document = copy.deepcopy(self.node.documents[self.sites[0]])
        document["id"] = "did:op:" + os.urandom(32).hex()
        if part is not None:
            listing = {"files": [{"url": self.host(part.to_csv(index=False).encode(), "table.csv")}]}
            public = self.node.wallet._key_obj.public_key.to_hex()
            service["files"] = "0x" + ecies.encrypt(public, json.dumps(listing).encode()).hex()
        document["services"][0] |= service
        self.node.documents[document["id"]] = document
        return document["id"]

    def settings(self, **changes):
        usual = {"nodes": [self.node.url], "rpc": self.chain.url, "requests_per_minute": FAST, "patience": 20}
        return OceanSettings(**usual | changes)

    def run(self, task=None, sites=None, **settings):
        ocean = self.settings(**settings)
        sites = sites or self.sites
        return feltalgo.run(
            task or job(), sites, ocean=ocean, aggregator=self.key_file, folder=self.run_folder
        )

    def jobs(self):
        return [job for node in self.nodes for job in node.jobs.values()]

    def script(self, site, outcome):
        """End one site's jobs in this way, without running them."""
        for node in self.nodes:
            node.outcome = lambda request: (
                outcome if request["datasets"][0].get("documentId") == site else None
            )


def assert_pooled(model, expected, rows=TABLE, target="target"):
    expected.fit(rows[FEATURES], rows[target])
    np.testing.assert_allclose(model.predict(X), expected.predict(X), rtol=1e-8)
    assert model.report_["n_rows"] == len(rows)
