"""Plots as inline SVG. Their colours come from the page's style sheet."""

import html
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from feltalgo.report.contents import shown

_COLOURS = 6


def safe(value: Any, most: int = 1000) -> str:
    """The only way in which a user's text gets into the page."""
    text = shown(value)
    return html.escape(text if len(text) <= most else text[: most - 1] + "…")


class Axis:
    """From values to pixels. Beyond a `knee`, it is logarithmic."""

    def __init__(self, values: Iterable[float], start: float, end: float, knee: float = 0) -> None:
        self._knee, self._start, self._end = knee, start, end
        values = list(values)
        low, high = float(min(values)), float(max(values))
        if high - low <= 1e-13 * abs(high):  # A constant is drawn in the middle.
            margin = abs(low) or 1
            low, high = low - margin, high + margin
        self._low, self._high = low, high
        self._from, self._to = self._bent(self._low), self._bent(self._high)

    def __call__(self, value: float) -> float:
        share = (self._bent(value) - self._from) / (self._to - self._from)
        return round(self._start + share * (self._end - self._start), 1)

    def ticks(self, room: float) -> list[float]:
        """Round values, at least `room` pixels apart."""
        length = abs(self._end - self._start)
        if self._knee:
            largest = np.ceil(np.log10(max(-self._low, self._high)))
            powers = 10.0 ** np.arange(largest, np.log10(self._knee) - 1, -1)
            wanted = [0.0, *np.outer(powers, [1, -1]).ravel()]
        else:
            least = (self._high - self._low) * (room + 1) / length
            step = min(s for s in 10 ** np.floor(np.log10(least)) * np.array([1, 2, 5, 10]) if s >= least)
            wanted = list(step * np.arange(np.ceil(self._low / step), self._high / step + 1e-9) + 0.0)
        kept: list[float] = []
        for tick in wanted:
            is_on_axis = abs(2 * self(tick) - self._start - self._end) <= length
            if is_on_axis and all(abs(self(tick) - self(other)) >= room for other in kept):
                kept.append(float(tick))
        return kept

    def _bent(self, value: float) -> float:
        return float(np.arcsinh(value / self._knee)) if self._knee else value


def svg(width: float, height: float, parts: Iterable[str], about: str = "") -> str:
    role = f'role="img" aria-label="{safe(about)}"' if about else 'aria-hidden="true"'
    return f'<svg viewBox="0 0 {width} {height}" width="{width}" {role}>{"".join(parts)}</svg>'


def text(x: float, y: float, value: Any, anchor: str = "middle", most: int = 24) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{safe(value, most)}</text>'


def path(steps: str, style: str) -> str:
    return f'<path class="{style}" d="{steps}"/>'


def _chart(about: str, x: Axis, y: Axis, across: str, marks: Iterable[str], ticks: Iterable[float]) -> str:
    grid = [path(f"M58 {y(t)}H412", "grid") + text(52, y(t) + 4, t, "end") for t in y.ticks(30)]
    grid += [path(f"M{x(t)} 216v4", "axis") + text(x(t), 233, t) for t in ticks]
    drawn = svg(
        430, 254, [*grid, path("M58 216H412", "axis"), *marks, text(235, 251, across, most=60)], about
    )
    return f"<h3>{safe(about)}</h3>{drawn}"


def lines(about: str, across: str, series: Mapping[str, Any], *, dots: bool = True, knee: float = 0) -> str:
    """A line for each series of x and y values. Without `dots` they are ROC curves, with chance's diagonal."""
    x = Axis((v for xs, _ in series.values() for v in xs), 66, 404, knee)
    y = Axis((v for _, ys in series.values() for v in ys), 208, 10)
    marks = [] if dots else [path(f"M{x(0)} {y(0)}L{x(1)} {y(1)}", "chance")]
    keys = []
    for k, (name, values) in enumerate(series.items()):
        points = [f"{x(a)} {y(b)}" for a, b in zip(*values, strict=True)]
        marks.append(path("M" + "L".join(points), f"line c{k % _COLOURS}"))
        if dots:
            marks.append(path("".join(f"M{point}h0" for point in points), f"dot c{k % _COLOURS}"))
        if name:
            keys.append(f'<span><i class="c{k % _COLOURS}"></i>{safe(name, 48)}</span>')
    whole = all(type(v) is int for xs, _ in series.values() for v in xs)
    ticks = [t for t in x.ticks(45) if not whole or t % 1 == 0]
    legend = "".join(keys) if len(keys) <= 2 * _COLOURS else ""
    return f'<figure>{_chart(about, x, y, across, marks, ticks)}<p class="legend">{legend}</p></figure>'


def _bars(x: Axis, y: Axis, edges: Sequence[float], counts: Sequence[int]) -> str:
    bins = zip(edges, edges[1:], counts, strict=False)
    steps = (f"M{x(a)} {y(0)}V{min(y(n), y(0) - 1)}H{x(b) - 1:.1f}V{y(0)}z" for a, b, n in bins if n)
    return path("".join(steps), "bar")


def histogram(about: str, across: str, edges: Sequence[float], counts: Sequence[int]) -> str:
    x, y = Axis(edges, 58, 412), Axis([0, *counts], 216, 10)
    return f"<figure>{_chart(about, x, y, across, [_bars(x, y, edges, counts)], x.ticks(50))}</figure>"


def small_histogram(edges: Sequence[float], counts: Sequence[int], name: Callable[[float], Any]) -> str:
    first, last = name((edges[0] + edges[1]) / 2), name((edges[-2] + edges[-1]) / 2)
    ends = text(0, 84, first, "start"), text(190, 84, last, "end")
    return svg(190, 88, [_bars(Axis(edges, 0, 190), Axis([0, *counts], 70, 2), edges, counts), *ends])


def small_bars(labels: Sequence[str], counts: Sequence[int]) -> str:
    x = Axis([0, *counts], 84, 150)
    rows = (
        text(79, 12 + 17 * i, label, "end", 11)
        + path(f"M84 {2 + 17 * i}H{x(n)}v12H84z", "bar")
        + text(x(n) + 4, 12 + 17 * i, n, "start")
        for i, (label, n) in enumerate(zip(labels, counts, strict=True))
    )
    return svg(190, 88, rows)


def forest(terms: Sequence[Sequence[float] | None]) -> list[str]:
    """A strip for the axis, and one for each estimate with any interval. Terms of unlike size bend the axis."""
    reach = [size for term in terms if term and (size := max(map(abs, term)))] or [1.0]
    knee = max(min(reach), max(reach) / 1e9) if max(reach) > 200 * min(reach) else 0
    x = Axis([0, *(value for term in terms if term for value in term)], 20, 280, knee)
    strips = [svg(300, 14, (text(x(tick), 11, tick) for tick in x.ticks(44)))]
    for term in terms:
        marks = [path(f"M{x(0)} 0v24", "axis")]
        if term and len(term) == 1:
            marks.append(path(f"M{x(0)} 6H{x(term[0])}v12H{x(0)}z", "bar" if term[0] > 0 else "bar c1"))
        elif term:
            estimate, low, high = term
            colour = _colour_of_interval(low, high)
            marks += [
                path(f"M{x(low)} 12H{x(high)}", f"line {colour}"),
                path(f"M{x(estimate)} 12h0", f"dot {colour}"),
            ]
        strips.append(svg(300, 24, marks))
    return strips


def _colour_of_interval(low: float, high: float) -> str:
    if low > 0:
        return "c0"
    return "c1" if high < 0 else "unsure"


def heat_map(about: str, names: Sequence[str], values: Any) -> str:
    """A square of values from -1 to 1, whose sign is the colour and whose size the opacity."""
    size = min(300 // len(names), 36)
    parts = []
    for i, name in enumerate(names):
        middle, label = size * (i + 0.5) + 4, safe(name, 18)
        parts.append(text(114, middle, name, "end", 18))
        parts.append(
            f'<g transform="rotate(-90)">{text(-6 - size * len(names), 120 + middle, name, "end", 18)}</g>'
        )
        for j, value in enumerate(values[i]):
            if value is not None:
                colour = "c1" if value < 0 else "c0"
                square = f"M{120 + size * j} {size * i}h{size - 1}v{size - 1}h{1 - size}z"
                tip = f"<title>{label}, {safe(names[j], 18)}: {value:.2f}</title>"
                parts.append(
                    f'<path class="bar {colour}" opacity="{abs(value):.2f}" d="{square}">{tip}</path>'
                )
    return f"<figure>{svg(430, size * len(names) + 116, parts, about)}</figure>"
