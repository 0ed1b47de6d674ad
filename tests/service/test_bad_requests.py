import io
import tarfile
import time

import pytest

from feltalgo.protocol.keys import PrivateKey
from feltalgo.service.gate import Limits
from tests.service.running import in_thread, until


@pytest.fixture
def refuses(service, client):
    """Checks an answer's status and its one line, and that nothing was kept."""
    before = service.files()

    def check(answer, status, cause):
        assert answer.status_code == status, answer.text
        assert cause in answer.json()["detail"] and "\n" not in answer.json()["detail"]
        assert service.files() == before and client.models() == []

    return check


def test_wrong_credentials(service, client, refuses):
    key, secret = client.credentials
    for auth in [(key, secret[:-1]), (key, ""), (secret, key), ("é", "é"), lambda request: request]:
        answer = client.upload(service.update("A"), auth=auth)
        refuses(answer, 401, "missing, wrong or revoked")
        assert answer.headers["WWW-Authenticate"].startswith("Basic")


def test_failed_sign_ins_lock_out_only_that_key(service, client):
    guessed = service.client("guessed")
    statuses = [guessed.get("stores", auth=(guessed.credentials[0], "no")).status_code for _ in range(41)]
    assert statuses[:20] == [401] * 20 and 429 in statuses
    assert client.get("stores").status_code == 200


def test_damaged_uploads(service, client, refuses):
    good = service.update("A", weights=100_000)
    for content in good[:-1], good[: len(good) // 2], good[:30], good + b"\n", good[:-9] + bytes(9):
        refuses(client.upload(content), 422, "truncated or altered")
    for content in b"", b"a,b\n1,2\n":
        refuses(client.upload(content), 422, "not an update")
    refuses(client.upload(service.update("A", to=PrivateKey.generate().public)), 422, "wrong key")


def test_an_archive_is_named(service, client, refuses):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("outputs/model"))
    refuses(client.upload(packed.getvalue()), 422, 'Send the file named "model"')


def test_oversized_requests(service, client, refuses):
    large = service.update("A", weights=300_000)
    refuses(client.upload(large), 413, "2,097,152 bytes")
    refuses(client.upload(iter([large])), 413, "2,097,152 bytes")  # Its size is not announced.
    refuses(client.upload(b"feltalgo/update/v1\n" + (64 << 20).to_bytes(4, "little")), 413, "header")
    refuses(client.aggregate(content=iter([b" " * (5 << 20)])), 413, "4,194,304 bytes")
    refuses(client.put("stores/s", json={"metadata": {"a": "x" * 9000}}), 413, "metadata")
    with client.start_upload(b"", 1 << 40) as connection:
        assert b" 413 " in connection.recv(100)


@pytest.mark.parametrize("text", ["[]", "{", '{"a": NaN}', '{"a": "\\ud800"}', '{"a":' * 20 + "1" + "}" * 20])
def test_bad_metadata(service, client, refuses, text):
    refuses(client.upload(service.update("A"), headers={"Feltalgo-Metadata": text}), 422, "metadata")
    body = {"content": f'{{"metadata": {text}}}', "headers": {"Content-Type": "application/json"}}
    refuses(client.put("stores/s", **body), 422, "")
    assert client.get("stores").json()[0]["metadata"] == {}


def test_bad_names_and_values(client, refuses):
    for name in "a b", ".hidden", "x" * 101, "a%0A":
        refuses(client.put(f"stores/{name}"), 422, "path.store")
    refuses(client.upload(b"", round=10**30), 422, "path.round")
    refuses(client.get("stores/s/models?state=done"), 422, "'sent', 'aggregated' or 'fetched'")
    refuses(client.aggregate(json={"update": []}), 422, "body.update")
    refuses(client.aggregate(json={"updates": []}), 422, "body.updates")
    refuses(client.aggregate(content="{}"), 422, "Content-Type: application/json")
    refuses(client.aggregate(), 404, "no updates")


def test_a_cut_off_upload_leaves_nothing(service, client):
    before, content = service.files(), service.update("A")
    # All of the update arrives, but not all that was promised.
    with client.start_upload(content, len(content) + 1):
        until(lambda: service.files() != before)
    until(lambda: service.files() == before)
    assert client.models() == []


def test_a_stalled_upload_is_ended(tmp_path):
    with in_thread(tmp_path, Limits(1000, 100, stall=0.1)) as (client, _):
        client.put("stores/s")
        with client.start_upload(b"start", 100) as connection:
            assert b" 408 " in connection.recv(100)
        assert not list((tmp_path / "scratch").iterdir())


def test_too_many_requests_slow_only_their_client(tmp_path):
    with in_thread(tmp_path, Limits(1000, 3, period=2)) as (client, other):
        answers = [client.put(f"stores/s{i}") for i in range(4)]
        assert [answer.status_code for answer in answers] == [201, 201, 201, 429]
        assert "Too many requests" in answers[-1].json()["detail"]
        assert other.get("stores").status_code == 200
        time.sleep(int(answers[-1].headers["Retry-After"]))
        assert len(client.get("stores").json()) == 3


def test_a_full_disk_is_reported(service, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    PrivateKey.generate().save(tmp_path / "aggregation.key")
    content = service.update("A", to=PrivateKey.load(tmp_path / "aggregation.key").public)
    with in_thread(tmp_path, Limits(1 << 20, 100)) as (client, _):
        client.put("stores/s")
        monkeypatch.setattr("os.fsync", full)
        assert client.upload(content).status_code == 507
        assert client.models() == [] and not list(tmp_path.glob("*/*"))
