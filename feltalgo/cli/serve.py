import os
import sqlite3
import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing, suppress
from pathlib import Path

from feltalgo.errors import FeltError
from feltalgo.service import KEY_VARIABLE, SECRET_VARIABLE, is_loopback, require
from feltalgo.service.accounts import Accounts
from feltalgo.service.database import Database


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--data", metavar="DIR", help="the data folder; default: ~/.local/share/feltalgo/service"
    )
    serving = parser.add_argument_group("serving")
    serving.add_argument("--host", default="127.0.0.1", help="default: %(default)s, this machine only")
    serving.add_argument("--port", type=int, default=8642, help="default: %(default)s; 0 takes a free one")
    serving.add_argument(
        "--key-file", metavar="FILE", help="the aggregation key; default: one made in the data folder"
    )
    serving.add_argument("--tls-cert", metavar="FILE", help="serve https with this certificate, in PEM")
    serving.add_argument("--tls-key", metavar="FILE", help="the certificate's key, if it is not in that file")
    serving.add_argument("--max-file-mib", type=int, default=255, metavar="N", help="default: %(default)s")
    serving.add_argument(
        "--requests-per-minute",
        type=int,
        default=30_000,
        metavar="N",
        help="for each client; default: %(default)s",
    )
    clients = parser.add_argument_group("clients", "instead of serving; these take effect at once")
    action = clients.add_mutually_exclusive_group()
    action.add_argument("--issue", metavar="NAME", help="add a client, and print its API key and secret")
    action.add_argument("--renew", metavar="NAME", help="replace a client's key and secret")
    action.add_argument("--revoke", metavar="NAME", help="refuse a client from now on; its stores stay")
    action.add_argument("--list", action="store_true", help="list the clients")


def run(args: Namespace) -> None:
    shared = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share"
    folder = Path(args.data or Path(shared, "feltalgo", "service"))
    _check_folder(folder, args)
    if not args.list and (args.issue, args.renew, args.revoke) == (None, None, None):
        return _serve(folder, args)
    if args.issue is None and not folder.is_dir():
        raise FeltError(f"There is no data folder at {folder}. Name the service's with --data.")
    accounts = Accounts(Database(folder))
    if args.list:
        for client in accounts.all():
            print(*client, sep="\t")
    elif args.revoke is not None:
        accounts.revoke(args.revoke)
        print(f"Revoked {args.revoke}.")
    else:
        renew = args.renew is not None
        key, secret = accounts.issue(args.renew if renew else args.issue, renew=renew)
        print(f"{KEY_VARIABLE}={key}\n{SECRET_VARIABLE}={secret}")


def _check_folder(folder: Path, args: Namespace) -> None:
    """The service clears parts of its folder, so it takes only its own or an empty one."""
    if not folder.exists():
        return
    database = folder / "service.sqlite"
    tables = set()
    if database.is_file():
        with suppress(sqlite3.Error), closing(sqlite3.connect(database, timeout=30)) as connection:
            tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    if {"aggregator", "clients", "sums"} <= tables:
        return
    if not tables and (folder / "models").is_dir() and (folder / "lock").is_file():
        return  # This is a service's folder whose database is lost or damaged, which `Database` refuses.
    given = {Path(path).resolve() for path in (args.key_file, args.tls_cert, args.tls_key) if path}
    others = [
        path
        for path in folder.iterdir()
        if not path.name.startswith((database.name, "lost+found")) and path.resolve() not in given
    ]
    if tables or others:
        raise FeltError(
            f"{folder} holds files that are not a service's. Name a new or empty folder with --data."
        )


def _serve(folder: Path, args: Namespace) -> None:
    require("fastapi", "uvicorn")
    from feltalgo.service import app
    from feltalgo.service.gate import Limits
    from feltalgo.service.stores import Stores

    if min(args.max_file_mib, args.requests_per_minute) < 1:
        raise FeltError("--max-file-mib and --requests-per-minute must be at least 1. Raise them.")
    if args.tls_key and not args.tls_cert:
        raise FeltError("--tls-key needs its certificate. Name it with --tls-cert.")
    # To a socket, no host means every address.
    with app.listen(args.host or "127.0.0.1", args.port) as listener:
        database = Database(folder)
        stores = Stores(database, args.key_file)
        limits = Limits(args.max_file_mib << 20, args.requests_per_minute)
        server = app.server(app.create(Accounts(database), stores, limits), args.tls_cert, args.tls_key)
        host, port = listener.getsockname()[:2]
        if not is_loopback(host) and not args.tls_cert:
            print("Clients on other machines need https: give --tls-cert, or use a proxy.", file=sys.stderr)
        address = f"[{host}]" if ":" in host else host
        print(f"Aggregation key: {stores.key.public.hex}\nData folder: {folder}")
        print(f"Serving on {'https' if args.tls_cert else 'http'}://{address}:{port}", flush=True)
        server.run([listener])
