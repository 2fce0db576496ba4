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
        return (
            _environment().get_template(template).render(vars(self) | values, simulated=simulated)
        )


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=formats.number, percent=formats.percent, cell=formats.cell)
    environment.tests.update(numeric=formats.is_number)
    return environment
