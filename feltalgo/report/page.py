"""A model as one page of HTML, with no script and no request to anywhere."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib.resources import files
from typing import Any

from feltalgo.learners.inference import INTERCEPT
from feltalgo.models.standalone import Model
from feltalgo.report import plots
from feltalgo.report.contents import Section, commonest, facts, in_kind, sections, strongest, title
from feltalgo.report.plots import safe

_MAPPED_COLUMNS = 24
_ROWS_IN_VIEW = 25


def page(model: Model) -> str:
    style = files("feltalgo.report").joinpath("style.css").read_text()
    tiles = "".join(
        f"<div><dt>{name}</dt><dd>{safe(value)}</dd></div>" for name, value in facts(model).items()
    )
    notes = "".join(f'<p class="warning">{safe(note)}</p>' for note in model.report.get("warnings", ()))
    body = "\n".join(_section(section, model.report) for section in sections(model))
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{safe(title(model))}</title><style>{style}</style></head>
<body><header><div><p>feltalgo report</p><h1>{safe(title(model))}</h1></div><dl>{tiles}</dl></header>{notes}
<main>{body}</main></body></html>
"""


def _section(section: Section, report: dict[str, Any]) -> str:
    if section.kind in ("coefficients", "intervals") and len(section.rows) > _ROWS_IN_VIEW:
        by_p = section.kind == "intervals"
        rows = sorted(section.rows, key=lambda row: row[-1] if by_p else -abs(row[1]))
        order = "smallest p-value" if by_p else "largest estimate"
        section = replace(
            section, rows=rows, note=f"{section.note} All {len(rows):,} terms, the {order} first."
        )
    if section.kind == "columns":
        content = f'<div class="columns scroll">{"".join(map(_card, report["summary"]["columns"]))}</div>'
    else:
        content = f'<div class="parts">{"".join(_plots(section, report))}{_table(section)}</div>'
    half = section.kind in ("scores", "confusion", "search", "progress", "statistics", "layers")
    size = "half" if half and len(section.header) <= 11 else "whole"
    heading = f'<h2>{safe(section.title)}</h2><p class="note">{safe(section.note.strip())}</p>'
    return f'<section class="{size} {section.kind}-section">{heading}{content}</section>'


def _plots(section: Section, report: dict[str, Any]) -> Iterator[str]:
    kind, scores = section.kind, report.get("evaluation", {})
    first, *others = zip(*section.rows, strict=True)
    if kind == "scores" and "roc" in scores:
        curves = {
            f"{one['class']} (AUC {one['auc']:.3f})": (one["false_positive_rate"], one["true_positive_rate"])
            for one in scores["roc"]
        }
        yield plots.lines("ROC: true positive rate", "False positive rate", curves, dots=False)
    elif kind == "scores" and "errors" in scores:
        yield plots.histogram("Held-out rows by their error", "Predicted less true", **scores["errors"])
    elif kind == "search" and len(first) > 1:
        points = zip(*sorted(zip(first, others[0], strict=True)), strict=True)
        least_above_0 = min(filter(None, first), default=0)
        yield plots.lines("R² by alpha", "alpha", {"": list(points)}, knee=least_above_0 / 2)
    elif kind == "search":
        folds = [fold["r2"] for fold in report["cross_validation"]["folds"]]
        yield plots.lines("R² by fold", "Fold", {"": (range(1, len(folds) + 1), folds)})
    elif kind == "progress":
        yield plots.lines("Objective, per row", "Step", {"": (first, others[0])})
    elif kind == "measurements":
        series = {name: (first, values) for name, values in zip(section.header[1:], others, strict=True)}
        norms = {name: values for name, values in series.items() if name.endswith("norm")}
        extremes = {name: values for name, values in series.items() if name not in norms}
        yield plots.lines("Size of the updates", "Round", norms)
        yield plots.lines("Extremes of the averaged update", "Round", extremes)
    elif kind == "correlation":
        found = report["summary"]["correlation"]
        ranked = dict.fromkeys(name for pair in strongest(found, _MAPPED_COLUMNS**2) for name in pair[:2])
        at = sorted(map(found["columns"].index, list(ranked)[:_MAPPED_COLUMNS]))
        values = [[found["matrix"][i][j] for j in at] for i in at]
        yield plots.heat_map("Correlations", [found["columns"][i] for i in at], values)


def _table(section: Section) -> str:
    sides = [' class="text"' if isinstance(value, str) else "" for value in section.rows[0]]
    rows = [[f"<th{side}>{safe(name, 40)}</th>" for side, name in zip(sides, section.header, strict=True)]]
    for i, row in enumerate(section.rows):
        if section.kind == "confusion":
            sides[1:] = (_tint(n / max(sum(row[1:]), 1), right=i == j) for j, n in enumerate(row[1:]))
        rows.append([f"<td{side}>{safe(value)}</td>" for side, value in zip(sides, row, strict=True)])
    if section.kind in ("coefficients", "intervals"):
        terms = [None if row[0].endswith(INTERCEPT) else [row[1], *row[3:5]] for row in section.rows]
        for cells, strip in zip(rows, plots.forest(terms), strict=True):
            tag = "th" if cells is rows[0] else "td"
            cells.insert(1, f'<{tag} class="strip">{strip}</{tag}>')
    body = "".join(f"<tr>{''.join(cells)}</tr>" for cells in rows)
    return f'<div class="scroll"><table>{body}</table></div>'


def _tint(share: float, *, right: bool) -> str:
    colour = "--c0" if right else "--c1"
    return f' style="background: color-mix(in srgb, var({colour}) {share * 55:.0f}%, transparent)"'


def _card(column: dict[str, Any]) -> str:
    plot = ""
    if "levels" in column:
        levels = commonest(column)
        plot = plots.small_bars([str(one["level"]) for one in levels], [one["count"] for one in levels])
    elif "histogram" in column:
        plot = plots.small_histogram(**column["histogram"], name=partial(in_kind, kind=column["kind"]))
    gaps = column["gaps"] / (column["count"] + column["gaps"])
    about = safe(f"{column['kind']}, {gaps:.1%} gaps" if gaps else column["kind"])
    name = safe(column["name"])
    return f'<figure><h3 title="{name}">{name}</h3><p class="note">{about}</p>{plot}</figure>'
