"""The job: what the analyst asks for. On Ocean Node anyone can read it, so it holds no secret."""

import json
from dataclasses import dataclass
from typing import Any

from feltalgo.documents import (
    BOOLEAN,
    NOT_NEGATIVE,
    NULL,
    NUMBER,
    OBJECT,
    TEXT,
    Document,
    Rule,
    dumps,
    list_of,
    object_of,
    one_of,
    whole,
)
from feltalgo.errors import JobError
from feltalgo.protocol.keys import PublicKey
from feltalgo.rows.labels import MAX_LEVELS, Label, ordered
from feltalgo.rows.schema import LEVELS, MAX_COLUMNS
from feltalgo.tables.names import column_key

MAX_ROUNDS = 1000
_KEYS = (
    "model_definition", "target_column", "public_key", "features", "exclude", "classes", "categories", "fill",
    "scale", "method", "weighting", "rounds", "evaluate", "cross_validate", "inference", "vertical",
)  # fmt: skip
_FROM_RUN = ("round", "state", "lead")
_INDEX = whole(-(10**6), 10**6)
_POSITION = Rule('{"position": N}', lambda v: object_of(_INDEX).holds(v) and list(v) == ["position"])
_COLUMN = TEXT | _INDEX | _POSITION
_NAMES = list_of(TEXT, least=1, most=16)


class Position(int):
    """A column's position, even in a table where another column has this number as its name."""


def _column(given: Any) -> Any:
    return Position(given["position"]) if isinstance(given, dict) else given


@dataclass(frozen=True)
class Job:
    values: dict[str, Any]
    """The JSON, less the two keys that differ between the sites of a round."""
    names: tuple[str, ...]
    """One model, or several statistics."""
    params: dict[str, Any]
    target: str | int | None
    public_key: PublicKey | None
    features: tuple[str | int, ...] | None
    exclude: tuple[str | int, ...]
    classes: tuple[Label, ...]
    categories: dict[str, tuple[Label, ...]]
    """By column key. No levels means: a category, whose levels are to be learnt."""
    fill: dict[str, float]
    scale: bool | None
    average: bool
    equal_weights: bool
    rounds: int | None
    evaluate: bool | list[str]
    cross_validate: bool | list[float]
    inference: bool
    vertical: dict[str, Any] | None
    round: int | None
    state: str | None
    lead: bool

    @classmethod
    def parse(cls, source: bytes | dict[str, Any]) -> "Job":
        job = Document.parse(source if isinstance(source, bytes) else _as_json(source), "The job", JobError)
        if _holds_seed(job.values):
            raise JobError(
                'The job holds a "seed", but a job\'s JSON is public and each site draws its own. Remove it, and '
                'write "public_key" instead: the hex that `feltalgo keygen` prints.'
            )
        job.inner({key: 0 for key in job.values if key not in _FROM_RUN}).allow_only(_KEYS)
        names, params = _definition(job)
        key = job.get("public_key", TEXT, None)
        features = job.get("features", list_of(_COLUMN, least=1, most=MAX_COLUMNS), None)
        classes = ordered(job.get("classes", LEVELS, ()))
        if job.values.get("classes") is not None and not is_class_list(classes):
            raise job.fault(
                f'needs "classes" to be 2 to {MAX_LEVELS:,} labels, all text or all whole numbers'
            )
        categories = job.get("categories", object_of(LEVELS | NULL), {})
        return cls(
            values={key: value for key, value in job.values.items() if key not in ("state", "lead")},
            names=names,
            params=params,
            target=_column(job.get("target_column", _COLUMN, None)),
            public_key=None if key is None else PublicKey.parse(key, 'The job\'s "public_key"'),
            features=features and tuple(map(_column, features)),
            exclude=tuple(map(_column, job.get("exclude", list_of(_COLUMN), ()))),
            classes=classes,
            categories={column_key(name): ordered(levels or ()) for name, levels in categories.items()},
            fill={
                column_key(name): float(value)
                for name, value in job.get("fill", object_of(NUMBER), {}).items()
            },
            scale=job.get("scale", BOOLEAN, None),
            average=job.get("method", one_of("pooled", "average"), None) == "average",
            equal_weights=job.get("weighting", one_of("rows", "equal"), None) == "equal",
            rounds=job.get("rounds", whole(1, MAX_ROUNDS), None),
            evaluate=job.get("evaluate", BOOLEAN | _NAMES, False),
            cross_validate=job.get(
                "cross_validate", BOOLEAN | list_of(NOT_NEGATIVE, least=1, most=200), False
            ),
            inference=job.get("inference", BOOLEAN, False),
            vertical=job.get("vertical", OBJECT, None),
            round=job.get("round", whole(1, MAX_ROUNDS), None),
            state=job.get("state", TEXT, None),
            lead=job.get("lead", BOOLEAN, False),
        )


def is_class_list(labels: tuple[Label, ...]) -> bool:
    text = all(isinstance(label, str) for label in labels)
    whole_numbers = all(
        isinstance(label, int | float) and abs(label) < 2**53 and label % 1 == 0 for label in labels
    )
    return 2 <= len(labels) <= MAX_LEVELS and (text or whole_numbers)


def _definition(job: Document) -> tuple[tuple[str, ...], dict[str, Any]]:
    given = job.get("model_definition", OBJECT | list_of(OBJECT, least=1, most=16))
    names: list[str] = []
    params: dict[str, Any] = {}
    for definition in map(job.inner, [given] if isinstance(given, dict) else given):
        definition.allow_only(["model_type", "model_name", "init_params"])
        definition.get("model_type", one_of("sklearn", "analytics"), None)
        name = definition.get("model_name", TEXT | _NAMES)
        names += [name] if isinstance(name, str) else name
        for key, value in definition.get("init_params", OBJECT, {}).items():
            if dumps(params.setdefault(key, value)) != dumps(value):
                raise job.fault("gives its statistics different init_params")
    return tuple(names), params


def _holds_seed(value: Any) -> bool:
    if isinstance(value, list):
        return any(isinstance(item, dict) and _holds_seed(item) for item in value)
    return isinstance(value, dict) and ("seed" in value or _holds_seed(value.get("model_definition")))


def _as_json(values: Any) -> bytes:
    try:
        return json.dumps(values, default=lambda value: value.tolist(), allow_nan=False).encode()
    except (AttributeError, TypeError, ValueError, RecursionError):
        raise JobError(
            "The job holds a value that JSON cannot. Use text, finite numbers, lists and dicts; "
            'for C=inf write "penalty": None.'
        ) from None
