"""Running a spec on a caller's rows, and what the caller gets back."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import Any

from upath import UPath

from emberfit.api.tables import Rows, located
from emberfit.runs.run import Run
from emberfit.spec.load import parse_spec
from emberfit.spec.pipeline import Trigger
from emberfit.stages.runner import headlines, result, run_pipeline
from emberfit.workspace import Workspace

Settings = Mapping[str, Any] | None


def run_on(
    workspace: Workspace, rows: Rows, values: dict[str, Any], source: str, settings: Settings
) -> Run:
    """`values` is a spec without `data.train`, and `source` names it in messages."""
    with located(workspace, rows) as (location, executor):
        data = values.get("data", {}) | {"train": location}
        spec = parse_spec(values | {"data": data}, source, settings)
        return run_pipeline(workspace, spec, Trigger(one_off=True), executor)


@dataclass(repr=False)
class Outcome:
    """A finished run. In a notebook it shows as its report."""

    run: Run

    @cached_property
    def output(self) -> dict[str, Any]:
        """What the command prints with `--json`."""
        return result(self.run)

    @property
    def report(self) -> UPath:
        return self.run.report

    def __repr__(self) -> str:
        return "\n".join(headlines(self.run))

    def _repr_html_(self) -> str | None:
        return framed(self.report)


def framed(report: UPath) -> str | None:
    """In a frame of its own, so that the report's styles and the notebook's stay apart."""
    if not report.exists():
        return None
    page, style = escape(report.read_bytes().decode()), "width: 100%; height: 640px; border: 0"
    return f'<iframe sandbox title="emberfit report" style="{style}" srcdoc="{page}"></iframe>'
