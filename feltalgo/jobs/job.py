"""The job: what the analyst asks for. On Ocean Node anyone can read it, so it holds no secret."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

from feltalgo import documents
from feltalgo.documents import (
    BOOLEAN,
    NULL,
    NUMBER,
    OBJECT,
    TEXT,
    Document,
    Rule,
    list_of,
    object_of,
    one_of,
    whole,
)
from feltalgo.errors import JobError, quoted
from feltalgo.jobs import catalogue, parameters
from feltalgo.protocol.public_key import PublicKey
from feltalgo.rows.labels import MAX_LEVELS, Aliases, Label, is_class_list, ordered
from feltalgo.rows.schema import LEVELS, MAX_COLUMNS
from feltalgo.tables.names import column_key

MAX_ROUNDS = 1000
ROLE_KEYS = {"weight": "sample_weight", "offset": "offset", "time": "time_column", "group": "by"}
"""The roles that a column may have beside feature and target, and the job's key for each."""
_KEYS = (
    "model_definition", "target_column", "public_key", "features", "exclude", "classes", "positive_class",
    "categories", "same_levels", "fill", "gaps", "scale", "method", "weighting", "rounds", "evaluate",
    "cross_validate", "inference", "vertical", *ROLE_KEYS.values(),
)  # fmt: skip
_FROM_RUN = ("round", "state", "lead")
_INDEX = whole(-(10**6), 10**6)
_COLUMN = (
    TEXT | _INDEX | Rule('{"position": N}', lambda v: object_of(_INDEX).holds(v) and list(v) == ["position"])
)
_LABEL = TEXT | NUMBER | BOOLEAN
_NAMES = list_of(TEXT, least=1, most=16)
_NEEDS = {
    "method": "there are no linear weights to average",
    "cross_validate": "it needs a regressor that is solved from moments",
    "inference": "it needs an unpenalised, unweighted and unconstrained linear, logistic or Poisson fit",
    "weighting": 'it needs "method": "average"',
}


class Position(int):
    """A column's position, even in a table where another column has this number as its name."""


@dataclass(frozen=True)
class Job:
    values: dict[str, Any]
    """The JSON, less the two keys that differ between the sites of a round."""
    names: tuple[str, ...]
    """One model, or several statistics."""
    params: dict[str, Any]
    target: str | int | None
    roles: dict[str, str]
    public_key: PublicKey | None
    features: tuple[str | int, ...] | None
    exclude: tuple[str | int, ...]
    classes: tuple[Label, ...]
    positive_class: Label
    categories: dict[str, tuple[Label, ...]]
    """By column key, with the reference first. No levels means: a category, whose levels are to be learnt."""
    same_levels: dict[str, Aliases]
    fill: dict[str, float]
    gaps: str | None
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
    is_first_site: bool

    @classmethod
    def parse(cls, source: bytes | dict[str, Any]) -> "Job":
        """Read a job, and refuse all that is wrong with it whatever the sites hold."""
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

        def by_column(key: str, rule: Rule) -> dict[str, Any]:
            return {column_key(name): value for name, value in job.get(key, object_of(rule), {}).items()}

        parsed = cls(
            values={key: value for key, value in job.values.items() if key not in ("state", "lead")},
            names=names,
            params=params,
            target=_column(job.get("target_column", _COLUMN, None)),
            roles={role: name for role, key in ROLE_KEYS.items() if (name := job.get(key, TEXT, None))},
            public_key=None if key is None else PublicKey.parse(key, 'The job\'s "public_key"'),
            features=features and tuple(map(_column, features)),
            exclude=tuple(map(_column, job.get("exclude", list_of(_COLUMN), ()))),
            classes=classes,
            positive_class=job.get("positive_class", _LABEL, None),
            categories={
                name: _gap_last(one or ()) for name, one in by_column("categories", LEVELS | NULL).items()
            },
            same_levels={
                name: tuple(one.items()) for name, one in by_column("same_levels", object_of(_LABEL)).items()
            },
            fill={name: float(value) for name, value in by_column("fill", NUMBER).items()},
            gaps=job.get("gaps", one_of("fill", "drop"), None),
            scale=job.get("scale", BOOLEAN, None),
            average=job.get("method", one_of("pooled", "average"), None) == "average",
            equal_weights=job.get("weighting", one_of("rows", "equal"), None) == "equal",
            rounds=job.get("rounds", whole(1, MAX_ROUNDS), None),
            evaluate=job.get("evaluate", BOOLEAN | _NAMES, False),
            cross_validate=job.get(
                "cross_validate", BOOLEAN | list_of(documents.NOT_NEGATIVE, least=1, most=200), False
            ),
            inference=job.get("inference", BOOLEAN, False),
            vertical=job.get("vertical", OBJECT, None),
            round=job.get("round", whole(1, MAX_ROUNDS), None),
            state=job.get("state", TEXT, None),
            is_first_site=job.get("lead", BOOLEAN, False),
        )
        parsed._check()
        return parsed

    @property
    def name(self) -> str:
        return ", ".join(map(catalogue.canonical, self.names))

    @cached_property
    def plugin(self) -> Any:
        """The plug-in's `Learner`, or None for a model in the catalogue."""
        if catalogue.canonical(self.names[0]) in catalogue.MODELS:
            return None
        learner_class = import_module("feltalgo.jobs.plugins").learner_class(self.names[0])
        self._check_params(learner_class.parameters)
        return learner_class(self)

    @cached_property
    def model(self) -> catalogue.Entry:
        if self.plugin:
            return import_module("feltalgo.jobs.plugins").entry_of(self.plugin)
        return catalogue.MODELS[catalogue.canonical(self.names[0])]

    @property
    def fits_locally(self) -> bool:
        """Whether "method" asks for the average of each site's own fit of a linear model."""
        return self.average and "weighting" not in self.model.options

    @property
    def keeps_gaps(self) -> bool:
        """Whether the query takes numbers as they are, unscaled and with their gaps. It then needs a profile round."""
        return self.plugin.keeps_gaps if self.plugin else self.model.query == "summary"

    @property
    def drops_gaps(self) -> bool:
        return self.inference if self.gaps is None else self.gaps == "drop"

    @property
    def alpha(self) -> float:
        """The strength of a linear model's penalty."""
        if self.name == "LogisticRegression":
            return parameters.logistic_alpha(self.params)
        return self.params.get("alpha", self.model.alpha or 0.0)

    @property
    def is_unpenalised(self) -> bool:
        return self.model.alpha is not None and self.alpha == 0 and not isinstance(self.cross_validate, list)

    @property
    def drop_first(self) -> bool:
        """Whether each category's first level is its reference, with no feature of its own."""
        if self.plugin:
            return self.plugin.drop_first
        return self.is_unpenalised and self.params.get("fit_intercept", True)

    def _check(self) -> None:
        if len(self.names) > 1 and not set(self.names) <= set(catalogue.STATISTICS):
            raise JobError(
                f"A list of models may hold only {', '.join(catalogue.STATISTICS)}. Give any other a job of its own."
            )
        if not self.plugin:
            module = import_module(self.model.parameters_module)
            self._check_params(module.RULES[catalogue.canonical(self.names[0])])
            module.check_together(self.name, self.params)
        options = self._options()
        asked = {
            "method": self.average,
            "cross_validate": self.cross_validate,
            "inference": self.inference,
            "weighting": self.equal_weights,
        }
        for option, is_asked in asked.items():
            if is_asked and option not in options:
                raise JobError(
                    f'"{option}" does not apply to {self.name} as this job has it: {_NEEDS[option]}. Remove it.'
                )
        if isinstance(self.cross_validate, list) and self.name == "LinearRegression":
            raise JobError(f'{self.name} has no alpha to choose. Write "cross_validate": true, or use Ridge.')
        for role in self.roles:
            if role not in self.model.roles:
                raise JobError(f'{self.name} takes no "{ROLE_KEYS[role]}" column. Remove it from the job.')
        if (self.classes or self.positive_class is not None) and self.model.task != "classification":
            raise JobError(
                f'{self.name} is not a classifier. Remove "classes" and "positive_class" from the job.'
            )

    def _options(self) -> set[str]:
        """Which of the job's options apply to its model, with these parameters."""
        options = set(self.model.options)
        if "weighting" in options or (self.average and "method" in options):
            return {"method", "weighting"} | (options if self.plugin else set())
        is_plain = (
            self.is_unpenalised and not self.params.get("positive") and not self.params.get("class_weight")
        )
        return options if is_plain or self.plugin else options - {"inference"}

    def _check_params(self, rules: Mapping[str, Rule]) -> None:
        for key, value in self.params.items():
            if key not in rules:
                known = ", ".join(sorted(rules)) or "none"
                raise JobError(
                    f"{self.name} cannot honour init_params {quoted(key)}. Remove it; it takes {known}."
                )
            if not rules[key].holds(value):
                raise JobError(f"{self.name} honours {quoted(key)} only as {rules[key].words}. Change it.")


def _column(given: Any) -> Any:
    return Position(given["position"]) if isinstance(given, dict) else given


def _gap_last(levels: Sequence[Label]) -> tuple[Label, ...]:
    return tuple(sorted(dict.fromkeys(levels), key=lambda level: level is None))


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
            if documents.dumps(params.setdefault(key, value)) != documents.dumps(value):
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
