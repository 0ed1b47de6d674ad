"""`feltalgo serve`: its clients, its data folder, and what a kill leaves."""

import hashlib
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import pytest

from feltalgo.cli import main
from feltalgo.protocol.keys import PrivateKey
from feltalgo.protocol.update import digest
from feltalgo.service import database
from feltalgo.service.accounts import Accounts
from tests.service.running import Client, Service, until
from tests.support import command


def refusal(folder, *flags):
    done = command("serve", "--data", folder, "--port", 0, *flags, timeout=60)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1), done.stderr
    return done.stderr


def test_issue_revoke_and_renew_while_it_serves(service, capsys):
    def manage(*flags):
        assert main(["serve", "--data", str(service.folder), *flags]) == 0
        return capsys.readouterr().out

    def sign_in(printed):
        return Client(service.url, tuple(line.split("=")[1] for line in printed.split()))

    first = sign_in(manage("--issue", "ada"))
    assert first.put("stores/s").status_code == 201
    secret = first.credentials[1]
    on_disk = b"".join(path.read_bytes() for path in service.folder.glob("service.sqlite*"))
    assert first.credentials[0].encode() in on_disk
    assert secret.encode() not in on_disk and bytes.fromhex(secret) not in on_disk
    manage("--revoke", "ada")
    assert first.get("stores").status_code == 401
    assert [line.split()[-1] for line in manage("--list").splitlines() if line.startswith("ada\t")] == [
        "revoked"
    ]
    assert sign_in(manage("--renew", "ada")).get("stores/s").status_code == 200
    assert first.get("stores").status_code == 401
    for flags, cause in [
        ("--issue ada", "exists"),
        ("--revoke bob", "no client"),
        ("--issue a/b", "cannot be"),
    ]:
        assert main(["serve", "--data", str(service.folder), *flags.split()]) == 1
        assert cause in capsys.readouterr().err


def test_it_listens_on_loopback_and_keeps_its_folder_private(service):
    assert service.url.startswith("http://127.0.0.1:")
    assert PrivateKey.load(service.folder / "aggregation.key").public == service.key
    assert [path for path in [service.folder, *service.folder.iterdir()] if path.stat().st_mode & 0o077] == []


def test_a_second_service_takes_neither_the_folder_nor_the_port(service, tmp_path):
    assert "Another service" in refusal(service.folder)
    assert "cannot listen" in refusal(tmp_path / "new", "--port", service.port)
    assert not (tmp_path / "new").exists()


def test_a_folder_keeps_to_its_key_and_its_database(tmp_path):
    folder, keys = tmp_path / "data", [tmp_path / "first", tmp_path / "second"]
    for path in keys:
        PrivateKey.generate().save(path)
    with Service(folder, "--key-file", keys[0]) as service:
        assert service.key == PrivateKey.load(keys[0]).public
    assert "--key-file" in refusal(folder)
    assert "another key" in refusal(folder, "--key-file", keys[1])
    for path in folder.glob("service.sqlite*"):
        path.unlink()
    assert "memory of sums" in refusal(folder, "--key-file", keys[0])
    (folder / "service.sqlite").write_text("not a database" * 100)
    assert "cannot be opened" in refusal(folder, "--key-file", keys[0])


def test_a_missing_extra_gets_one_line(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "fastapi", None)
    assert main(["serve", "--data", str(tmp_path)]) == 1
    assert ".[serve]" in capsys.readouterr().err


def test_a_kill_loses_nothing_acknowledged_and_keeps_nothing_else(tmp_path):
    with Service(tmp_path) as service:
        client = service.client("a")
        client.put("stores/s")
        for table in "AB":
            client.upload(service.update(table), round=2)
        client.aggregate(round=2).raise_for_status()
        client.delete("stores/s/models?round=2")
        acknowledged = []

        def upload(table):
            with suppress(httpx.TransportError):
                acknowledged.append(client.upload(service.update(table)).raise_for_status().json())

        with client.start_upload(b"half", 100), ThreadPoolExecutor(8) as pool:
            pool.map(upload, range(200))
            until(lambda: len(acknowledged) >= 30)
            service.kill()
        (tmp_path / "models" / "moved-in-but-never-recorded").touch()
        key = service.key
        service.start()

        kept = client.models()
        assert service.key == key and all(model in kept for model in acknowledged)
        assert {path.name for path in service.files()} == {model["id"] for model in kept}
        assert all(hashlib.sha256(client.download(model)).hexdigest() == model["sha256"] for model in kept)
        for table in "ABC":
            client.upload(service.update(table), round=3)
        assert client.aggregate(round=3).status_code == 409


def test_released_schema_steps_never_change():
    """Folders in use have been through these steps. To change the schema, add a step and its digest."""
    released = ["542a3610d9c067f0"]
    assert [digest([" ".join(line.split()) for line in step])[:16] for step in database.STEPS] == released


def test_a_later_release_upgrades_a_folder_whole_and_an_earlier_one_refuses_it(tmp_path, monkeypatch):
    credentials, steps = Accounts(database.Database(tmp_path)).issue("ada"), database.STEPS
    monkeypatch.setattr(database, "STEPS", [*steps, ["CREATE TABLE later (x)", "this fails"]])
    with pytest.raises(database.FeltError):
        database.Database(tmp_path)
    monkeypatch.setattr(database, "STEPS", [*steps, ["CREATE TABLE later (x)"]])
    assert Accounts(database.Database(tmp_path)).identify(*credentials) == ("ada", True)
    with closing(sqlite3.connect(tmp_path / "service.sqlite")) as sql:
        assert sql.execute("PRAGMA user_version").fetchone() == (len(steps) + 1,)
    assert "Upgrade feltalgo" in refusal(tmp_path)
