"""Reading an input as a run would, and keeping only the summary."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from upath import UPath

from emberfit.runs.files import remove
from emberfit.runs.manifest import Trigger
from emberfit.spec.load import build_spec
from emberfit.spec.pipeline import Spec
from emberfit.tables.ingest.intake import take_in
from emberfit.tables.ingest.window import Span
from emberfit.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class Inspection(Spec):
    """Reads every column as a run would read those that it uses."""

    name: str = "inspect"
    kind: str = "inspect"

    def uses(self, column: str) -> bool:
        return True


def inspect_input(
    workspace: Workspace, location: str, overrides: Mapping[str, Any]
) -> dict[str, Any]:
    spec = build_spec(Inspection, {"data": {"train": location}}, "inspect", overrides)

    def engine() -> SparkSession:
        from emberfit.engine.session import connect

        return connect(workspace)

    out = UPath(workspace.runs) / "_inspect" / uuid4().hex
    span = Span.of(spec.data, Trigger(), datetime.now(UTC))
    try:
        return take_in(spec, workspace, engine, out, span, strict=False)
    finally:
        remove(out)
