"""A report's page: one HTML file with no scripts and no links to other files."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from emberfit.ingest.result import IngestResult
from emberfit.report import formats
from emberfit.runs.manifest import Manifest
from emberfit.spec.pipeline import Spec
from emberfit.validation.checks import Check

MAX_COLUMNS, MAX_CELL = 12, 80


@dataclass(frozen=True)
class Page:
    """What every report says of its run."""

    run_id: str
    manifest: Manifest
    spec: Spec
    ingest: IngestResult | None
    checks: list[Check]

    def render(self, template: str, **values: Any) -> str:
        """Fill a template that extends `base.html`."""
        simulated = self.ingest and any(own.simulated for own in self.ingest.sources.values())
        values = vars(self) | values | {"simulated": simulated}
        return render(template, **values)

    def render_failure(self) -> str:
        """The page that a run leaves when its input fails validation."""
        failed = [(check, self._examples(check)) for check in self.checks if check.stops_run]
        return self.render("failure.html", failures=failed)

    def _examples(self, check: Check) -> tuple[list[str], list[list[str]]]:
        """Headers and rows, the keys and the column at fault first."""
        data, first = self.spec.data, check.examples[0] if check.examples else {}
        ordered = dict.fromkeys((data.unit, data.time, check.column, *first))
        headers = [name for name in ordered if name and name in first][:MAX_COLUMNS]
        return headers, [[_exactly(row[name]) for name in headers] for row in check.examples]


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def _exactly(value: Any) -> str:
    """Unrounded, so that the row can be found in its file."""
    return "(empty)" if value is None else str(value)[:MAX_CELL]


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters.update({each.__name__: each for each in formats.FILTERS})
    environment.tests.update(numeric=formats.is_number)
    return environment
