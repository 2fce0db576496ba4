"""A report's page: one HTML file with no scripts and no links to other files."""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from emberfit.report import formats
from emberfit.runs.folder import Run


def render_page(run: Run, template: str, **values: Any) -> str:
    """Fill a template that extends `base.html`. It also sees `run`, `spec` and `ingest`."""
    ingest = run.summary("ingest") if run.finished("ingest") else {}
    sources = ingest.get("sources", {}).values()
    shared = {
        "run": run,
        "spec": run.spec,
        "ingest": ingest,
        "simulated": any(source.get("simulated") for source in sources),
    }
    return _environment().get_template(template).render(shared | values)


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
