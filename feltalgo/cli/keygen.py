from argparse import ArgumentParser, Namespace

from feltalgo.protocol.keys import PrivateKey


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file", help="where to write the private key; only you can read it")


def run(args: Namespace) -> None:
    key = PrivateKey.generate()
    key.save(args.file)
    print(key.public.hex)
