"""Ingest: the spec's inputs become typed, labelled Parquet, with bad rows set aside."""

from upath import UPath

from emberfit.errors import SpecError
from emberfit.ingest.bookmark import Bookmark
from emberfit.ingest.cells.trained import Trained
from emberfit.ingest.intake import ingest_sources
from emberfit.ingest.locations import JDBC
from emberfit.ingest.result import IngestResult
from emberfit.ingest.window import Span
from emberfit.runs.run import Run
from emberfit.spec.kernels import KernelSpec
from emberfit.spec.monitor import MonitorSpec
from emberfit.spec.scoring import ScoringSpec


def applies(run: Run) -> bool:
    """A one-off estimate reads plain Parquet where it lies."""
    if not (run.manifest.trigger.one_off and isinstance(run.spec, KernelSpec)):
        return True
    from emberfit.stages.opening import parquet_in_place

    return not parquet_in_place(run.spec)


def run(run: Run, out: UPath) -> IngestResult:
    _check_login_stays_home(run)
    span = Span.of(run.spec.data, run.manifest.trigger, run.manifest.created)
    trained, bookmark = None, None
    if isinstance(run.spec, ScoringSpec):
        trained, bookmark = _prepare_to_score(run, run.spec)
    elif isinstance(run.spec, MonitorSpec):
        from emberfit.stages.monitored import Monitored

        trained = Monitored.open(run.workspace, run.spec).trained(run.spec)
    found = ingest_sources(
        run.spec, run.workspace, run.executor, out, span, True, trained, bookmark
    )
    if key := run.spec.data.key:
        from emberfit.scoring.keys import require_key

        require_key(key, list(found.profiles), run.spec.data.train)
    return found


def _prepare_to_score(run: Run, spec: ScoringSpec) -> tuple[Trained, Bookmark | None]:
    from emberfit.scoring.binding import load_model
    from emberfit.scoring.export import destination
    from emberfit.stages.earlier import latest_memory

    destination(spec, run.folder.name)  # so that a bad one is refused before any work
    _, model = load_model(run.workspace, spec)
    if not model.is_fleet:
        return model.trained, None
    memory = latest_memory(run)
    return model.trained, memory.ledger.bookmark if memory else Bookmark()


def _check_login_stays_home(run: Run) -> None:
    """Whoever may trigger a run must not be able to send a stored login to another server."""
    data, overridden = run.spec.data, run.manifest.trigger.overridden
    for key, location in data.locations.items() if data.jdbc and data.jdbc.connection else ():
        is_overridden = any(f"data.{key}.".startswith(f"{own}.") for own in overridden)
        if location.startswith(JDBC) and is_overridden:
            raise SpecError(
                f"data.{key}: a URL that gets the login of data.jdbc.connection cannot be set "
                "for one run. Change it in the spec."
            )
