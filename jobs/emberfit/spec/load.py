"""Reading a spec from YAML, with overrides, and wording what is wrong with it."""

import json
import shlex
from collections.abc import Iterable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from emberfit.errors import SpecError, did_you_mean
from emberfit.spec.base import as_list
from emberfit.spec.kernels import DensitySpec, SmoothSpec
from emberfit.spec.monitor import MonitorSpec
from emberfit.spec.pipeline import Spec
from emberfit.spec.regression import RegressionSpec
from emberfit.spec.scoring import ScoringSpec

S = TypeVar("S", bound=Spec)

KINDS: dict[str, type[Spec]] = {
    "regression": RegressionSpec,
    "scoring": ScoringSpec,
    "monitor": MonitorSpec,
    "density": DensitySpec,
    "smooth": SmoothSpec,
}
MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 100_000
"""Counted with aliases expanded."""
_BY_COLUMN = ("data.types.", "data.missing.", "data.not_missing.")
"""What follows is a column's name, which may hold dots."""
_MARKS = ("data.quote", "data.escape", "data.delimiter")
_CELLS = ("data.missing", "data.not_missing")


def load_spec(path: str | Path, overrides: Mapping[str, Any] | None = None) -> Spec:
    """Read a spec file. Overrides have dotted keys, such as `data.train`."""
    path = Path(path)
    try:
        values = _parse_yaml(path.read_bytes())
    except OSError as error:
        raise SpecError(f"{path}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError) as error:  # the latter for an impossible date
        raise SpecError(f"{path}: {error}") from None
    if not isinstance(values, dict):
        raise SpecError(f"{path}: a spec is a mapping of settings, with at least `data`.")
    return parse_spec({"name": path.stem, **values}, str(path), overrides, path.parent)


def parse_spec(
    values: Mapping[str, Any],
    source: str = "spec",
    overrides: Mapping[str, Any] | None = None,
    folder: Path = Path(),
) -> Spec:
    """Check settings that are already in memory. `source` names them in messages."""
    kind = str({**values, **(overrides or {})}.get("kind", "regression"))
    if kind not in KINDS:
        raise SpecError(f"{source}: kind: unknown kind {kind!r}. {did_you_mean(kind, KINDS)}")
    return build_spec(KINDS[kind], values, source, overrides, folder)


def build_spec(
    kind: type[S],
    values: Mapping[str, Any],
    source: str,
    overrides: Mapping[str, Any] | None = None,
    folder: Path = Path(),
) -> S:
    values, overrides = deepcopy(dict(values)), overrides or {}
    for key, value in overrides.items():
        _assign(values, key, value)
    try:
        typed = [own for value in overrides.values() for own in as_list(value)]
        context = {"folder": folder, "typed": typed}
        return kind.model_validate(values, context=context)
    except ValidationError as error:
        faults = dict.fromkeys(f"{source}: {_describe(fault)}" for fault in error.errors())
        raise SpecError("\n".join(faults)) from None


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Turn KEY=VALUE texts into overrides. A value is YAML if it parses as such, else text."""
    overrides = {}
    for assignment in assignments:
        split = (
            assignment.rpartition if assignment.startswith("data.types.") else assignment.partition
        )
        key, equals, text = split("=")
        if not (key and equals):
            raise SpecError(f"--set {assignment}: write KEY=VALUE, such as data.train=rows.csv")
        overrides[key] = _value(key, text)
    return overrides


def as_option(key: str, value: Any) -> str:
    """A setting as it is typed in a shell, for a message's advice."""
    if not isinstance(value, str) or _value(key, value) != value:
        value = json.dumps(value, ensure_ascii=False)  # which is YAML too
    return f"--set {shlex.quote(f'{key}={value}')}"


def _value(key: str, text: str) -> Any:
    """Marks and cells stay as typed, though YAML gives |, -, no and NULL meanings of its own."""
    is_cell = key.startswith(_CELLS)
    if len(text) <= 1 and (is_cell or key in _MARKS):
        return text
    try:
        value = _parse_yaml(text.encode())
    except (yaml.YAMLError, ValueError):  # such as the glob *.csv
        return text
    return text if is_cell and not isinstance(value, str | list | dict) else value


def _assign(values: dict[str, Any], key: str, value: Any) -> None:
    *parents, leaf = key.split(".", 2 if key.startswith(_BY_COLUMN) else -1)
    for parent in parents:
        section = values.get(parent)
        if isinstance(section, list):  # names that stand for sections with their defaults
            section = dict.fromkeys(map(str, section))
        values[parent] = section if isinstance(section, dict) else {}
        values = values[parent]
    values[leaf] = value


def _describe(fault: ErrorDetails) -> str:
    # Pydantic adds the branch of a union to the place, as in `function-after[...]`.
    place = ".".join(str(part) for part in fault["loc"] if "[" not in str(part))
    message = fault["msg"].removeprefix("Value error, ")
    if fault["type"] not in ("value_error", "missing"):
        message += f", not {fault['input']!r:.80}"
    return f"{place}: {message}" if place else message


def _parse_yaml(document: bytes) -> Any:
    """It refuses repeated keys, and documents built to exhaust memory."""
    if len(document) > MAX_BYTES:
        raise yaml.YAMLError(f"larger than the limit of {MAX_BYTES:,} bytes")
    _check_depth(document)
    loader = yaml.CSafeLoader(document)
    if (root := loader.get_single_node()) is None:
        return None
    _check_nodes(root)
    return loader.construct_document(root)


def _check_depth(document: bytes) -> None:
    """Look at the events, since building deeply nested nodes overflows the C stack."""
    depth = 0
    for event in yaml.parse(document, yaml.CSafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise yaml.YAMLError(f"nested deeper than the limit of {MAX_DEPTH} levels")


def _check_nodes(root: yaml.Node) -> None:
    pending, seen = [root], 1
    while pending:
        node = pending.pop()
        if isinstance(node, yaml.ScalarNode):
            continue
        children = node.value
        if isinstance(node, yaml.MappingNode):
            _check_keys(node)
            children = [child for pair in node.value for child in pair]
        pending.extend(children)
        if (seen := seen + len(children)) > MAX_VALUES:
            raise yaml.YAMLError(f"more than the limit of {MAX_VALUES:,} values")


def _check_keys(mapping: yaml.MappingNode) -> None:
    keys = set()
    for key, _ in mapping.value:
        if isinstance(key, yaml.ScalarNode):
            if key.value in keys:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1}: {key.value!r} is set twice")
            keys.add(key.value)
