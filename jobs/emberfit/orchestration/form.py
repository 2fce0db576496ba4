"""A DAG's trigger form: the keys of its spec that one run may set differently."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from emberfit.errors import SpecError, did_you_mean
from emberfit.spec.pipeline import Spec
from emberfit.spec.scoring import ScoringSpec
from emberfit.stages.order import stage_of

_OPTIONAL_TEXT = ["null", "string"]


@dataclass(frozen=True)
class _Field:
    name: str
    key: str
    """The dotted key that it sets in the spec."""
    default: Any
    title: str
    about: str
    schema: dict[str, Any]

    def read(self, value: Any) -> Any:
        """The value as the spec takes it, in one spelling."""
        if isinstance(value, list):
            return sorted(set(value))
        if self.name == "bandwidth":
            with suppress(ValueError):
                return float(value)
        return None if value == "" else value


def params(spec: Spec) -> dict[str, dict[str, Any]]:
    """The arguments of each field's Airflow `Param`."""
    form = {
        field.name: {"default": field.default, "title": field.title, "description": field.about}
        | field.schema
        for field in _fields(spec)
    }
    for name, edge in _interval_edges(spec).items():
        form[name] = {
            "default": None,
            "title": name.title(),
            "description": f"{edge} Leave it empty to follow the schedule and data.window.",
            "type": _OPTIONAL_TEXT,
            "format": "date-time",
        }
    return form


def overrides(spec: Spec, conf: Mapping[str, Any]) -> dict[str, Any]:
    """What a run's configuration changes. The form sends every field, touched or not."""
    fields = {field.name: field for field in _fields(spec)}
    known = [*fields, *_interval_edges(spec)]
    for name in conf:
        if name not in known:
            raise SpecError(f"{spec.name} has no parameter {name!r}. {did_you_mean(name, known)}")
    return {
        field.key: field.read(conf[name])
        for name, field in fields.items()
        if name in conf and field.read(conf[name]) != field.read(field.default)
    }


def interval(spec: Spec, conf: Mapping[str, Any]) -> dict[str, datetime]:
    """The start and the end, as far as they were given."""
    zone = ZoneInfo(spec.data.window.timezone if spec.data.window else "UTC")
    edges = {}
    for name in filter(conf.get, _interval_edges(spec)):
        try:
            moment = datetime.fromisoformat(conf[name])
        except ValueError:
            raise SpecError(f"{name}: write a time such as 2026-01-31T00:00Z.") from None
        edges[name] = moment if moment.tzinfo else moment.replace(tzinfo=zone)
    return edges


def _interval_edges(spec: Spec) -> dict[str, str]:
    if not spec.data.window:
        return {}
    return {"start": "Read rows from this time on.", "end": "Read rows before this time."}


def _fields(spec: Spec) -> Iterator[_Field]:
    data, text, optional = spec.data, {"type": "string"}, {"type": _OPTIONAL_TEXT}
    yield _Field("train", "data.train", data.train, "Data", "A file, folder, glob or URI.", text)
    if isinstance(spec, ScoringSpec):
        about = "Earlier rows of the same units, where the model needs them."
        yield _Field("history", "history", spec.history, "History", about, optional)
        return
    if spec.kind == "regression":
        about = "Rows to test on. Leave it empty to hold some of the data out."
        yield _Field("test", "data.test", data.test, "Test data", about, optional)
        if data.life:
            about = "The remaining life at each test unit's last row."
            yield _Field("truth", "data.truth", data.truth, "Truth", about, optional)
        about = "The column to predict."
        yield _Field("target", "data.target", data.target, "Target", about, optional)
        families = [stage_of(task)[1][0] for task in spec.tasks_of("train")]
        choice = {"type": "array", "examples": families, "minItems": 1}
        about = "The model families to search."
        yield _Field("families", "train.only", families, "Families", about, choice)
    else:
        bandwidth = str(spec.model_dump(include={"bandwidth"})["bandwidth"])
        about = "A positive number, or the name of a rule."
        either = {"type": ["string", "number"]}
        yield _Field("bandwidth", "bandwidth", bandwidth, "Bandwidth", about, either)
    whole = {"type": "integer", "minimum": 0}
    yield _Field("seed", "seed", spec.seed, "Seed", "Decides every random choice.", whole)
