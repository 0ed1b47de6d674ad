"""Pack a table with a new signing key, and print the site's entry for a roster."""

from argparse import ArgumentParser, Namespace

from feltalgo.cli import reading
from feltalgo.protocol.keys import PrivateKey
from feltalgo.site.packing import pack


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", help="the table's file")
    parser.add_argument(
        "--out",
        required=True,
        metavar="FILE",
        help="holds the table unencrypted and its keys; keep it private",
    )
    parser.add_argument(
        "--link-key",
        metavar="FILE",
        help="for vertical learning: a `feltalgo keygen` key that the sites share",
    )
    reading.configure(parser)


def run(args: Namespace) -> None:
    link_key = None if args.link_key is None else PrivateKey.load(args.link_key).raw
    print(pack(args.table, args.out, reading.options(args), link_key))
