"""Ingest: the spec's inputs become typed, labelled Parquet, with bad rows set aside."""

from typing import Any

from upath import UPath

from emberfit.errors import SpecError
from emberfit.runs.folder import Run, Summary
from emberfit.spec.scoring import ScoringSpec
from emberfit.tables.cells.trained import Trained
from emberfit.tables.ingest.intake import take_in
from emberfit.tables.ingest.refusals import describe_reject
from emberfit.tables.ingest.window import Span
from emberfit.tables.locations import JDBC


def run(run: Run, out: UPath) -> Summary:
    _check_login_stays_home(run)
    span = Span.of(run.spec.data, run.manifest.trigger, run.manifest.created)
    trained = _prepare_to_score(run, run.spec) if isinstance(run.spec, ScoringSpec) else None
    summary = take_in(run.spec, run.workspace, lambda: run.spark, out, span, trained=trained)
    sources = summary["sources"]
    headline = [line for part in sources for line in _headline(part, sources[part])]
    return summary | {"headline": headline}


def _prepare_to_score(run: Run, spec: ScoringSpec) -> Trained:
    from emberfit.scoring.binding import load_model
    from emberfit.scoring.export import destination

    destination(spec, run.folder.name)  # so that a bad one is refused before any work
    return load_model(run.workspace, spec)[1].trained


def _check_login_stays_home(run: Run) -> None:
    """Whoever may trigger a run must not be able to send a stored login to another server."""
    data, overridden = run.spec.data, run.manifest.trigger.overridden
    inputs = {"train": data.train, "test": data.test, "truth": data.truth}
    inputs["life.events"] = data.life.events if data.life else None
    for key, location in inputs.items() if data.jdbc and data.jdbc.connection else ():
        if location and location.startswith(JDBC) and f"data.{key}" in overridden:
            raise SpecError(
                f"data.{key}: a URL that gets the login of data.jdbc.connection cannot be set "
                "for one run. Change it in the spec."
            )


def _headline(part: str, source: dict[str, Any]) -> list[str]:
    rows, lines = source["rows"], []
    if source["simulated"] and part == "train":
        lines.append("The data is simulated. Use your own with --set data.train=FILE.")
    if rows["rejected"]:
        lines.append(
            f"Set aside {rows['rejected']:,} of {rows['read']:,} rows of data.{part}, such as "
            f"{describe_reject(source['examples'][0])}."
        )
    return lines
