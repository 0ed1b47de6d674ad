import hashlib
import json
import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from feltalgo.protocol.update import digest


def test_upload_sum_list_download_and_delete(service, client):
    before = service.files()
    assert client.put("stores/s", json={"metadata": {"study": "né"}}).status_code == 200
    assert client.put("stores/s").json()["metadata"] == {"study": "né"}
    sent = [service.update(f"life-{i}", value) for i, value in enumerate([1.5, 2, 4])]
    metadata = {"Feltalgo-Metadata": '{"site": "Zürich"}'.encode()}
    updates = [client.upload(content, headers=metadata).json() for content in sent]
    other_round = client.upload(sent[0], round=2).json()
    assert updates[0]["sha256"] == hashlib.sha256(sent[0]).hexdigest()
    assert updates[0]["metadata"] == {"site": "Zürich"}
    assert client.models(round=1, state="sent") == updates
    assert client.models(offset=1, limit=2) == updates[1:]

    model = client.aggregate(json={"metadata": {"note": 1}}).json()
    assert client.models(kind="global", state="aggregated") == [model]
    assert client.models(state="sent") == [other_round]
    assert client.total(model) == 7.5
    assert client.download(updates[1]) == sent[1]
    assert client.models(state="fetched") == [model | {"state": "fetched", "metadata": {"note": 1}}]
    assert digest("life-0") not in json.dumps(client.models())

    assert client.delete("stores/s/models", params={"round": 1, "state": "aggregated"}).json() == {
        "models": 3
    }
    assert client.delete(f"stores/s/models/{other_round['id']}").json() == {"models": 1}
    assert client.get(f"stores/s/models/{other_round['id']}").status_code == 404
    assert client.delete("stores/s").json() == {"models": 1}
    assert client.get("stores").json() == []
    assert service.files() == before


@pytest.mark.parametrize("query", ["", "rounds=2", "round=1&stat=fetched", "round="])
def test_a_mistyped_filter_deletes_nothing(service, client, query):
    client.upload(service.update("kept"))
    assert client.delete(f"stores/s/models?{query}").status_code == 422
    assert len(client.models()) == 1


def test_asking_twice_changes_nothing(service, client):
    before, sent = service.files(), [service.update(f"twice-{i}") for i in range(2)]
    with ThreadPoolExecutor(4) as pool:
        uploads = list(pool.map(client.upload, sent * 2))
        sums = list(pool.map(lambda _: client.aggregate(), range(3)))
    assert sorted(answer.status_code for answer in uploads) == [200, 200, 201, 201]
    assert sorted(answer.status_code for answer in sums) == [200, 200, 201]
    assert len({answer.json()["id"] for answer in sums}) == 1
    assert len(service.files() - before) == 3


def test_chosen_updates_are_summed(service, client):
    ids = [client.upload(service.update(f"chosen-{i}", 2**i)).json()["id"] for i in range(3)]
    assert client.total(client.aggregate(json={"updates": [ids[0], ids[2]]}).json()) == 5
    assert [model["id"] for model in client.models(state="sent")] == [ids[1]]
    assert client.aggregate(round=2, json={"updates": ids}).status_code == 404


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (None, "Too few updates"),
        ({"table": "x"}, "same table"),
        ({"table": "y", "job": "b"}, "different jobs"),
    ],
)
def test_updates_that_do_not_add_up_are_refused(service, client, second, cause):
    for options in filter(None, [{"table": "x"}, second]):
        client.upload(service.update(**options))
    before, answer = service.files(), client.aggregate()
    assert answer.status_code == 422 and cause in answer.json()["detail"]
    assert "/" not in answer.json()["detail"]
    assert service.files() == before


def test_one_client_cannot_reach_anothers_store(service, client):
    ids = [client.upload(service.update(f"mine-{i}")).json()["id"] for i in range(2)]
    paths = httpx.get(f"{service.url}/openapi.json", trust_env=False).json()["paths"]
    routes = [(method, path[4:]) for path in paths for method in paths[path] if "{store}" in path]
    other = service.client("neighbour")
    assert other.get("stores").json() == []

    def ask(method, path, store):
        answer = other.request(method, path.format(store=store, round=1, id=ids[0]), params={"round": 1})
        return answer.status_code, answer.text

    for method, path in routes:
        if method != "put":
            assert ask(method, path, "s") == ask(method, path, "nobodys") and ask(method, path, "s")[0] == 404
    assert other.put("stores/s").status_code == 201
    assert [ask(method, path, "s")[0] for method, path in routes if "{id}" in path] == [404] * 3
    assert other.aggregate(json={"updates": ids}).status_code == 404
    assert other.delete("stores/s").json() == {"models": 0}
    assert [model["id"] for model in client.models()] == ids


def fill(service, client, tables, job="job"):
    client.put("stores/s")
    for table in tables:
        client.upload(service.update(table, job=job)).raise_for_status()
    return client


def test_a_difference_is_refused_whoever_asks_and_tells_nothing_of_them(service, client):
    fill(service, client, ["dA", "dB"]).aggregate().raise_for_status()
    client.delete("stores/s")
    other = fill(service, service.client("second"), ["dA", "dB", "dC"], job="another")
    before, answer = service.files(), other.aggregate()
    assert answer.status_code == 409 and not re.search(r"\d|second", answer.text)
    assert service.files() == before and other.models(state="sent") == other.models()
    assert fill(service, client, ["dA", "dB"], job="a third").aggregate().status_code == 201


def test_of_two_sums_at_once_that_differ_by_a_site_one_is_released(service):
    clients = [fill(service, service.client(f"racer-{n}"), ["rA", "rB", "rC"][:n]) for n in (2, 3)]
    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(lambda client: client.aggregate().status_code, clients)) == [201, 409]
    assert sum(len(client.models(kind="global")) for client in clients) == 1


def test_the_description_matches_the_answers(service, client):
    with httpx.Client(base_url=service.url, trust_env=False) as anyone:
        described = anyone.get("/openapi.json")
        assert "://" not in described.text
        assert anyone.get("/docs").status_code == anyone.get("/redoc").status_code == 404
        assert anyone.get("/v1/service").json() == {"public_key": service.key.hex, "max_file_bytes": 2 << 20}
        schemas, paths = described.json()["components"]["schemas"], described.json()["paths"]
        model = fill(service, client, ["oA", "oB"]).aggregate().json()
        routes = [(method, path) for path in paths for method in paths[path] if path != "/v1/service"]
        assert len(routes) == 11
        for method, path in sorted(routes, key=lambda route: (route[0] == "delete", -len(route[1]))):
            url, route = service.url + path.format(store="s", round=1, id=model["id"]), paths[path][method]
            refused = anyone.request(method, url)
            assert refused.status_code == 401 and route["security"]
            for answer in refused, client.request(method, url):
                content = route["responses"][str(answer.status_code)]["content"]
                schema = content[answer.headers["content-type"]]["schema"]
                if name := schema.get("items", schema).get("$ref"):
                    one = answer.json()[0] if "items" in schema else answer.json()
                    fields = schemas[name.split("/")[-1]]["properties"]
                    kinds = {str: "string", int: "integer", dict: "object"}
                    assert {k: kinds[type(v)] for k, v in one.items()} == {
                        k: v["type"] for k, v in fields.items()
                    }
