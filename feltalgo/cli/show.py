import re
import sys
from argparse import ArgumentParser, Namespace

from feltalgo import outputs
from feltalgo.analyst.loading import read_model
from feltalgo.cli import saved
from feltalgo.cli.explain import explain
from feltalgo.documents import MAX_FILE_BYTES
from feltalgo.errors import FeltError
from feltalgo.report.contents import shown
from feltalgo.report.page import page
from feltalgo.report.text import lines
from feltalgo.site.policy import Policy


def configure(parser: ArgumentParser) -> None:
    saved.configure(parser, also="; or a policy")
    parser.add_argument("--html", metavar="FILE", help="also write the model's report as one offline page")


def run(args: Namespace) -> None:
    saved.keep_inputs(args.html, args.model, args.key)
    if _is_policy(args.model):
        if args.html:
            raise FeltError("A policy has no report. Leave out --html, or name a model.")
        _print("\n".join(map(shown, explain(Policy.load(args.model)))))
        return
    outputs.REPORT.check(args.html)
    model = read_model(args.model, args.key)
    with saved.using(args.model):
        text, html = "\n".join(lines(model)), args.html and page(model)
    if args.html:
        outputs.REPORT.write(args.html, html.encode())
        text += f"\n\nWrote {args.html}."
    _print(text)


def _print(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def _is_policy(path: str) -> bool:
    with open(path, "rb") as file:
        return bool(re.search(rb'"format"\s*:\s*"feltalgo/policy/', file.read(MAX_FILE_BYTES)))
