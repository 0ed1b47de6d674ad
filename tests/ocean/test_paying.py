"""Consent, the cap, and kills: nothing is spent unasked, and nothing twice."""

import io
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter

import pytest
from ocean_lib.models import datatoken_base
from sklearn.linear_model import Ridge
from web3 import HTTPProvider

from feltalgo.errors import FeltError
from feltalgo.ocean import chain, jobs
from feltalgo.ocean.node import Node
from feltalgo.rounds.folder import Notes
from tests.ocean.stand_in import STARTS, No
from tests.ocean.web import Hangup
from tests.ocean.world import TABLE, assert_pooled, cli, job

RUN = ["run", "--model", "Ridge", "--target", "target", "--out", "model.json", "--folder", "run"]


def assert_nothing_spent(world):
    assert world.chain.sent_by(world.analyst) == 0 and not world.jobs()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, r"at most 30 Ocean .*--max-cost"),
        ({"confirm": lambda summary: False}, "declined"),
        ({"max_cost": 29.9, "confirm": lambda summary: True}, r"at most 30 Ocean .* over the cap of 29.9"),
        (
            {"max_cost": 1e6, "cpus": 4, "max_seconds": 3600, "aggregation": True},
            "too few funds.*Send it 680 ",
        ),
        ({"max_cost": 30, "rpc": None}, "--rpc"),
    ],
)
def test_nothing_is_spent_without_consent_and_funds(world, settings, message):
    for node in world.nodes:
        node.has_free = False
    if settings.pop("aggregation", False):
        world.node.price, settings["aggregation_algorithm"] = 2, world.aggregation
    with pytest.raises(FeltError, match=message):
        world.run(job(rounds=1), **settings)
    assert_nothing_spent(world)


def test_the_command_line_shows_the_cost_and_asks(world, monkeypatch):
    command = [*RUN, "--paid", "--aggregator", world.key_file, *world.access(), *world.sites]
    assert "say --yes" in cli(*command).err
    terminal = io.StringIO("n\n")
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stdin", terminal)
    done = cli(*command)
    assert done.code == 1 and "and gas. Go ahead? [y/N]" in done.err and "declined" in done.err
    assert_nothing_spent(world)


def test_a_second_run_reuses_the_orders_of_the_first(world):
    sites = world.sites[:2]
    world.run(job(rounds=1), sites, paid=True, max_cost=20)
    world.run_folder = world.run_folder.with_name("second")
    model = world.run(job(rounds=1, alpha=3.0), sites, paid=True, max_cost=20)
    assert_pooled(model, Ridge(alpha=3.0), TABLE[:200])
    assert len(world.chain.orders_of(world.analyst)) == 3


@pytest.mark.parametrize("template", [1, 2])
def test_the_cost_shown_is_the_cost_paid(world, monkeypatch, template):
    """With a table's price and the node's fee, on both of Ocean's datatoken templates."""
    arguments = lambda *names: datatoken_base.DatatokenArguments(*names, template, cap=10**24)  # noqa: E731
    monkeypatch.setattr("feltalgo.ocean.chain.DatatokenArguments", arguments)
    sites = [world.publish_table(TABLE[:200], "--price", 5), world.publish_table(TABLE[200:])]
    world.node.fee = 0.5
    cost = 2 * 10 + 3 * 0.5 + 5 * 1.001  # jobs, fees, and the price with Ocean's 0.1%
    with pytest.raises(FeltError, match=f"at most {cost:g} "):
        world.run(job(rounds=1), sites, paid=True, max_cost=26.5)
    assert_pooled(world.run(job(rounds=1), sites, paid=True, max_cost=26.505), Ridge())
    assert 1000 - world.chain.tokens_of(world.analyst) == pytest.approx(cost)


def test_another_attempt_at_a_failed_job_counts_against_the_cap(world):
    world.script(world.sites[1], {"exit": 137, "oom": True})
    with pytest.raises(FeltError, match="out of memory"):
        world.run(job(rounds=1), paid=True, max_cost=30)
    world.script(None, None)
    with pytest.raises(FeltError, match=r"at most 40 .* over the cap"):
        world.run(job(rounds=1), paid=True, max_cost=30)
    assert_pooled(world.run(job(rounds=1), paid=True, max_cost=40, memory_gb=2), Ridge())
    assert len(world.jobs()) == 4


def test_an_order_that_expires_between_rounds_is_placed_again(world):
    def expire(request):
        if len(world.jobs()) == 2:
            world.node.expired_up_to = world.chain.web3.eth.block_number

    world.node.outcome = expire
    sites = [world.index_table(timeout=3600), world.sites[1]]
    model = world.run(job("LogisticRegression", "high", rounds=2), sites, paid=True, max_cost=40)
    assert model.report_["rounds"] == 2
    assert sorted(Counter(world.chain.orders_of(world.analyst)).values()) == [1, 1, 2]


class Killed(BaseException):
    pass


def test_killed_after_every_step_a_run_loses_nothing_and_pays_nothing_twice(world, monkeypatch):
    """Each life of the run ends at its first effect: a transaction, a request that acts, or a note."""
    deaths, written = Counter(), set()

    def fatal(owner, name, applies):
        original = getattr(owner, name)

        def step(self, *arguments, **named):
            result = original(self, *arguments, **named)
            if threading.current_thread() is threading.main_thread() and applies(self, *arguments):
                deaths[name] += 1
                raise Killed
            return result

        monkeypatch.setattr(owner, name, step)

    def is_new(notes, values):
        # A note that a resumed run writes afresh, such as its intent to start a job, is fatal only once.
        shape = {k: sorted(v) if isinstance(v, dict) else None for k, v in values.items()}
        return (key := f"{notes._path} {shape}") not in written and not written.add(key)

    def first_upload(node, bucket, name, path):
        return name not in written and not written.add(name)

    fatal(HTTPProvider, "make_request", lambda _, method, __: method == "eth_sendRawTransaction")
    fatal(Node, "start", lambda *_: True)
    fatal(Node, "upload", first_upload)
    fatal(Notes, "update", is_new)
    # Only ocean-lib's contract objects, which are slow to make and hold no state, outlive a run.
    contracts = chain.Chain(world.chain.url, world.analyst)
    monkeypatch.setattr(chain, "Chain", lambda rpc, wallet: contracts)
    sites = [world.index_table(TABLE[:200]), world.sites[2]]
    world.node.fee = 1
    for _ in range(100):
        try:
            model = world.run(
                job(rounds=1), sites, paid=True, max_cost=33, aggregation_algorithm=world.aggregation
            )
            break
        except Killed:
            pass
    assert_pooled(model, Ridge())
    assert (
        deaths["start"] == len(world.jobs()) == 3 and deaths["make_request"] >= 18 and deaths["update"] > 15
    )
    assert len(world.chain.orders_of(world.analyst)) == 5
    assert world.chain.tokens_of(world.analyst) == 1000 - 33
    assert world.chain.escrow_of(world.analyst) == (0, 30)


def test_a_process_killed_while_its_order_waits_to_be_mined(world):
    rpc = world.chain.web3.provider.make_request
    count = world.chain.web3.eth.get_transaction_count
    command = [*RUN, "--paid", "--yes", "--aggregator", world.key_file, *world.access(), *world.sites[:2]]
    rpc("evm_setAutomine", [False])
    process = subprocess.Popen([sys.executable, "-m", "feltalgo", *map(str, command)])
    try:
        for transactions in (1, 2):  # the first gets a datatoken, and the second orders with it
            rpc("evm_mine", [])
            while count(world.analyst.address, "pending") < transactions:
                assert process.poll() is None
                time.sleep(0.02)
    finally:
        os.kill(process.pid, signal.SIGKILL)
        process.wait()
        miner = threading.Timer(1, lambda: (rpc("evm_mine", []), rpc("evm_setAutomine", [True])))
        miner.start()
    done = cli(*command)
    miner.join()
    assert done.code == 0, done.err
    assert len(world.chain.orders_of(world.analyst)) == 3
    assert json.loads((world.run_folder.parent / "model.json").read_text())


def once(failure):
    left = [failure]

    def hook(method, path):
        if method == "POST" and path in STARTS and left:
            raise left.pop()

    return hook


@pytest.mark.parametrize(
    ("when", "failure"), [("after", Hangup()), ("after", No(504, "Gateway Timeout")), ("before", Hangup())]
)
def test_a_start_whose_answer_was_lost_is_looked_up(world, when, failure):
    setattr(world.node, when, once(failure))
    assert_pooled(world.run(job(rounds=1), world.sites[:2], paid=True, max_cost=20), Ridge(), TABLE[:200])
    assert len(world.jobs()) == 2 and world.chain.escrow_of(world.analyst) == (0, 20)


def test_a_start_that_the_node_is_still_working_on_is_waited_for(world):
    def hide_for_a_while(method, path):
        if path in STARTS and method == "POST" and not timers:
            timers.append(threading.Timer(0.5, world.node.jobs.update, [dict(world.node.jobs)]))
            world.node.jobs.clear()
            timers[0].start()
            raise Hangup

    timers, world.node.after = [], hide_for_a_while
    assert_pooled(world.run(), Ridge())
    assert len(world.jobs()) == 3


def test_a_start_that_the_node_took_and_dropped_is_sent_again_in_the_end(world, monkeypatch):
    def drop(method, path):
        if path in STARTS and method == "POST" and not dropped:
            dropped.append(world.node.jobs.popitem())
            raise Hangup

    monkeypatch.setattr(jobs, "START_SECONDS", 0.3)
    dropped, world.node.after = [], drop
    assert_pooled(world.run(), Ridge())
    assert dropped and len(world.jobs()) == 3
