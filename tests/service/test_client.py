"""`feltalgo.run` with the service as its aggregator."""

import subprocess
import sys
import tarfile

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

from feltalgo.errors import FeltError
from feltalgo.rounds.folder import RunFolder
from feltalgo.service import client as module
from feltalgo.service.client import ServiceAggregator
from feltalgo.service.gate import Limits
from tests.service.running import Service, in_thread
from tests.support import cut, job, run

LINEAR = job("LinearRegression", "y")


def table(seed):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.normal(size=(600, 3)), columns=list("abc"))
    return rows.assign(y=(rows @ [1, -2, 0.5] + random.logistic(size=600) > 0).astype(int))


@pytest.fixture
def sign_in(monkeypatch):
    def set_variables(client):
        monkeypatch.setenv("FELTALGO_API_KEY", client.credentials[0])
        monkeypatch.setenv("FELTALGO_API_SECRET", client.credentials[1])
        return str(client.base_url).removesuffix("/v1/")

    return set_variables


def assert_pooled(model, rows):
    assert model.coef_ == pytest.approx(LinearRegression().fit(rows[list("abc")], rows.y).coef_)


def test_several_rounds_equal_pooled(client, sign_in):
    rows = table(0)
    model = run(job("LogisticRegression", "y"), cut(rows, by="a"), aggregator=sign_in(client))
    pooled = LogisticRegression(tol=1e-10).fit(rows[list("abc")], rows.y)
    assert model.coef_ == pytest.approx(pooled.coef_, abs=1e-3)
    fetched = client.models(client.get("stores").json()[-1]["name"], state="fetched")
    assert len(fetched) == model.report_["rounds"] > 1


def test_a_vertical_job_equals_the_joined_table(client, sign_in):
    rows = table(5).assign(id=[f"person-{i}" for i in range(600)])
    sites = [rows[["id", "a", "b"]].iloc[::-1], rows[["id", "c", "y"]].iloc[:500]]
    assert_pooled(
        run(LINEAR | {"vertical": {"id": "id"}}, sites, aggregator=sign_in(client)), rows.iloc[:500]
    )


def test_a_run_without_one_site_is_refused(client, sign_in):
    sites = cut(table(1))
    run(LINEAR, sites, aggregator=sign_in(client))
    with pytest.raises(FeltError, match="could expose a site"):
        run(job("Mean", "y"), sites[:2], aggregator=sign_in(client))


def test_a_refusal_names_the_sites(client, sign_in):
    with pytest.raises(FeltError, match=r"Table \d and Table \d .* same table"):
        run(LINEAR, [table(2), table(2)], aggregator=sign_in(client))


@pytest.mark.parametrize("killed_after", ["/updates", "/aggregate"])
def test_a_killed_run_neither_uploads_nor_sums_twice(client, sign_in, tmp_path, monkeypatch, killed_after):
    ask, posted, rows = module._Session.ask, [], table(3)

    def dying(self, method, path, *args, **options):
        answer = ask(self, method, path, *args, **options)
        if path.endswith(("/updates", "/aggregate")):
            posted.append(path)
            if path.endswith(killed_after) and posted.count(path) == 1:
                raise KeyboardInterrupt
        return answer

    monkeypatch.setattr(module._Session, "ask", dying)
    monkeypatch.setattr(module, "PAGE", 2)
    options = {"aggregator": sign_in(client), "folder": tmp_path}
    with pytest.raises(KeyboardInterrupt):
        run(LINEAR, cut(rows), **options)
    assert_pooled(run(LINEAR, cut(rows), **options), rows)
    _, store = client.get("stores").json()
    assert sum(path.endswith("/updates") for path in posted) == 3
    assert [model["kind"] for model in client.models(store["name"])] == ["update"] * 3 + ["global"]


def test_it_waits_when_told_to(tmp_path, sign_in):
    lines, rows = [], table(4)
    with in_thread(tmp_path, Limits(1 << 20, 2, period=1)) as (client, _):
        assert_pooled(run(LINEAR, cut(rows), aggregator=sign_in(client), progress=lines.append), rows)
    assert any("Waiting 1 s" in line for line in lines)


def test_it_outlasts_a_restart_and_unwraps_oceans_archives(tmp_path, sign_in, monkeypatch):
    with (
        Service(tmp_path / "data") as service,
        RunFolder.open(tmp_path / "run", {"sites": ["a", "b"]}) as folder,
    ):
        client, round = service.client("a"), folder.round(1)
        aggregator = ServiceAggregator(sign_in(client))
        for site in range(2):
            (tmp_path / "model").write_bytes(service.update(site, 3 + site))
            with round.receive(site) as file, tarfile.open(fileobj=file, mode="w") as archive:
                archive.add(tmp_path / "model", "outputs/model")
        service.kill()
        with pytest.raises(FeltError, match="does not answer"):
            ServiceAggregator(service.url)
        with monkeypatch.context() as patch:
            patch.setattr(module.time, "sleep", lambda seconds: service.start())
            aggregator.aggregate(round.updates(), round, print)
        store = folder.notes.get("service_store")
        (model,) = client.models(store, kind="global")
        assert client.total(model, store) == 7 and client.download(model, store) == round.model.read_bytes()

        round.model.unlink()
        (service.folder / "models" / model["id"]).write_bytes(bytes(model["size"]))
        with pytest.raises(FeltError, match="is damaged"):
            aggregator.aggregate(round.updates(), round, print)
        assert not round.model.exists()


def test_credentials_are_checked_before_any_site_trains(service, client, sign_in, monkeypatch):
    sign_in(client)
    with pytest.raises(FeltError, match="status 404"):
        ServiceAggregator(f"{service.url}/elsewhere")
    monkeypatch.setenv("FELTALGO_API_SECRET", "wrong")
    with pytest.raises(FeltError, match="wrong or revoked"):
        ServiceAggregator(service.url)
    monkeypatch.delenv("FELTALGO_API_SECRET")
    with pytest.raises(FeltError, match="Set FELTALGO_API_KEY and FELTALGO_API_SECRET"):
        ServiceAggregator(service.url)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("http://service.invalid", "Plain http"),
        ("http://127.0.0.1.invalid", "Plain http"),
        ("https://me:hunter2@service.invalid", "holds credentials"),
        ("http://localhost:port", "not valid"),
    ],
)
def test_an_unsafe_url_is_refused_before_any_request(client, sign_in, monkeypatch, url, cause):
    sign_in(client)
    monkeypatch.setattr(module, "_Session", None)
    with pytest.raises(FeltError, match=cause) as caught:
        ServiceAggregator(url)
    assert "hunter2" not in str(caught.value)


def test_plain_http_goes_through_no_proxy(service, client, sign_in, monkeypatch):
    # The service itself stands in for the proxy. It would not know the path of a request meant for one.
    monkeypatch.setenv("http_proxy", service.url)
    monkeypatch.setenv("no_proxy", "")
    assert ServiceAggregator(sign_in(client)).public_key == service.key


def test_the_client_needs_no_web_framework():
    code = "import sys; sys.modules.update(fastapi=None, uvicorn=None, pydantic=None); import feltalgo.service.client"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
