"""A DAG's trigger form: the keys of its spec that one run may set differently."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import TypeAdapter

from emberfit.errors import SpecError, did_you_mean
from emberfit.spec.base import as_list
from emberfit.spec.kernels import KernelSpec
from emberfit.spec.pipeline import Spec
from emberfit.spec.scoring import ScoringSpec
from emberfit.stages.order import stage_of

_OPTIONAL_TEXT = ["null", "string"]
_PLAIN_TYPES = {"null", "string", "number", "integer", "boolean"}
_COLUMN_KEYS = ("columns", "x", "y")
_ABOUT = {
    "columns": "The columns to estimate the density of, one on each line.",
    "x": "The column along which the curve runs.",
    "y": "The columns whose mean is estimated, one on each line.",
    "by": "A column with a curve for each of its values.",
    "weight": "A column of row weights.",
    "kernel": "The shape of the weight that a row gives to points near it.",
    "bandwidth": "A positive number, or the name of a rule.",
    "degree": "0 fits a local mean, and 1 a local line.",
    "leave_out": "Rows this near in x count as dependent.",
    "scale": "Whether to smooth the values or their logarithms.",
    "period": "The length of a cycle, for values that wrap round.",
    "above": "Values, one on each line, to give the chance of exceeding.",
    "joint": "Also estimate the two columns' density together.",
    "quantiles": "Quantiles to draw as curves, one on each line, such as 0.9.",
    "level": "The confidence level of the band.",
}
"""A key of a kernel spec that is missing here still gets its field."""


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
        if isinstance(self.default, list):
            values = list(dict.fromkeys(filter(None, map(str, as_list(value or [])))))
            return sorted(values) if self.name == "families" else values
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
    if spec.kind == "monitor":  # which makes no random choice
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
    if isinstance(spec, KernelSpec):
        yield from _own_fields(spec)
    whole = {"type": "integer", "minimum": 0}
    yield _Field("seed", "seed", spec.seed, "Seed", "Decides every random choice.", whole)


def _own_fields(spec: KernelSpec) -> Iterator[_Field]:
    """A field for each key of this kind of spec that holds a plain value, or a list of them."""
    schemas, values = _schemas(type(spec)), spec.model_dump(mode="json")
    for name in sorted(schemas, key=lambda name: name not in _COLUMN_KEYS):
        about = _ABOUT.get(name, f"The spec's key {name}.")
        title, schema = name.replace("_", " ").capitalize(), schemas[name]
        default = str(values[name]) if name == "bandwidth" else values[name]
        if isinstance(default, list):  # a line of text for each value
            default = list(map(str, default))
        yield _Field(name, name, default, title, about, schema)


@cache
def _schemas(kind: type[Spec]) -> dict[str, dict[str, Any]]:
    """In the part of JSON Schema that Airflow draws. Finer rules are left to the spec."""
    found: dict[str, dict[str, Any]] = {}
    for name, field in kind.model_fields.items():
        if name in Spec.model_fields:
            continue
        annotation: Any = field.annotation
        schema = TypeAdapter(annotation).json_schema()
        options = schema.get("anyOf", [schema])
        types = sorted({option.get("type", "object") for option in options})
        if schema.get("items", {}).get("type") in _PLAIN_TYPES:
            found[name] = {"type": "array" if field.is_required() else ["null", "array"]}
        elif "enum" in schema:
            found[name] = schema
        elif _PLAIN_TYPES.issuperset(types):
            found[name] = {"type": types}
    return found
