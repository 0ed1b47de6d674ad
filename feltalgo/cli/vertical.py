"""feltalgo vertical offers | predict. Training is `feltalgo run --vertical`."""

import os
from argparse import ArgumentParser, Namespace

from feltalgo import api, outputs
from feltalgo.cli import saved, sites
from feltalgo.errors import counted
from feltalgo.export.predictions import inert


def configure(parser: ArgumentParser) -> None:
    kinds = parser.add_subparsers(dest="kind", required=True, metavar="WHAT")

    def subcommand(name: str, purpose: str) -> ArgumentParser:
        return kinds.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)

    offers = subcommand("offers", "say what each site's policy offers; this costs nothing")
    offers.add_argument("--feature", action="append", default=[], metavar="COLUMN", help="say who has it")
    sites.configure(offers)
    predict = subcommand("predict", "predict for the people that the sites share, if every policy allows it")
    predict.add_argument("model", help="the model of a vertical run")
    predict.add_argument("--out", required=True, metavar="FILE", help="where to write the CSV")
    sites.configure(predict)
    sites.configure_rows(predict)


def run(args: Namespace) -> None:
    if args.kind == "predict":
        _predict(args)
    else:
        _list_offers(args)


def _predict(args: Namespace) -> None:
    saved.keep_inputs(args.out, args.model, *filter(os.path.exists, args.sites))
    outputs.JOINED_PREDICTIONS.check(args.out)
    rows = api.predict_joined(args.model, args.sites, **sites.rows(args), **sites.options(args))
    text = [column for column in rows if not column.dtype.is_numeric()]
    rows = rows.with_columns(column.map_elements(inert, column.dtype) for column in text)
    outputs.JOINED_PREDICTIONS.write(args.out, rows.write_csv().encode())
    print(f"Wrote {args.out}: {counted(rows.height, 'matched row')}.")


def _list_offers(args: Namespace) -> None:
    offers = api.discover(args.sites, **sites.options(args))
    for name, offer in offers.items():
        print(name, *(f"  {line}" for line in offer.explain()), sep="\n")
    for feature in args.feature:
        holders = [name for name, offer in offers.items() if offer.features_among([feature])]
        print(f"{feature}: {', '.join(holders) or 'no site offers it'}")
