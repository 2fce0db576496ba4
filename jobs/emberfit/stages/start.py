"""Starting a run: a new folder, or an interrupted run's if its finished stages still hold."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from secrets import token_hex
from typing import IO

from upath import UPath

from emberfit.errors import EngineError, UserError
from emberfit.execution.services import try_lock
from emberfit.ingest.changes import fingerprints
from emberfit.runs.manifest import MANIFEST, Manifest
from emberfit.runs.retention import is_pruned
from emberfit.runs.run import Run
from emberfit.spec.monitor import MonitorSpec
from emberfit.spec.pipeline import Spec, Trigger
from emberfit.spec.scoring import ScoringSpec
from emberfit.storage.files import as_path, remove, write_json
from emberfit.workspace import Workspace

log = logging.getLogger(__name__)


def start_run(
    workspace: Workspace, spec: Spec, trigger: Trigger | None = None, run_id: str | None = None
) -> Run:
    """Make the run's folder, or keep what it holds if the spec and the input are unchanged."""
    folder = run_folder(workspace, spec.name, run_id or _new_id())
    return _open(workspace, folder, describe(workspace, spec, trigger))


@contextmanager
def held_run(workspace: Workspace, spec: Spec, trigger: Trigger | None = None) -> Iterator[Run]:
    """A run that no other process works on: an interrupted one with this manifest, or a new one.

    A file marks each such run until it ends, and is locked for as long as its process lives.
    """
    manifest = describe(workspace, spec, trigger)
    marker, lock = _claim(workspace, spec, manifest)
    with lock:
        try:
            yield _open(workspace, run_folder(workspace, spec.name, marker.name), manifest)
        except UserError as error:
            if not isinstance(error, EngineError):  # refused, not interrupted
                marker.unlink()
            raise
        marker.unlink()


def describe(workspace: Workspace, spec: Spec, trigger: Trigger | None = None) -> Manifest:
    """The manifest of a run that starts now."""
    trigger = trigger or Trigger()
    if isinstance(spec, ScoringSpec):
        from emberfit.scoring.binding import bind

        spec = bind(workspace, spec)
    elif isinstance(spec, MonitorSpec):
        from emberfit.stages.monitored import Monitored

        spec = Monitored.open(workspace, spec).complete(spec)
    return Manifest(spec=spec.model_dump(mode="json"), trigger=trigger, inputs=fingerprints(spec))


def run_folder(workspace: Workspace, pipeline: str, run_id: str) -> UPath:
    return as_path(workspace.runs) / pipeline / run_id


def _new_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{token_hex(3)}"


def _claim(workspace: Workspace, spec: Spec, manifest: Manifest) -> tuple[Path, IO[str]]:
    markers = workspace.home / "unfinished" / spec.name
    window_has_moved = spec.data.window and manifest.trigger.end is None  # it trails the clock
    for marker in [] if window_has_moved else sorted(markers.glob("*"), reverse=True):
        folder = run_folder(workspace, spec.name, marker.name)
        if _still_holds(folder, manifest) and (lock := try_lock(marker)):
            log.info("Resuming %s", folder)
            return marker, lock
    marker = markers / _new_id()
    lock = try_lock(marker)
    assert lock, "run ids are unique"
    return marker, lock


def _still_holds(folder: UPath, manifest: Manifest) -> bool:
    intact = (folder / MANIFEST).exists() and not is_pruned(folder)
    return intact and manifest.repeats(Manifest.read(folder))


def _open(workspace: Workspace, folder: UPath, manifest: Manifest) -> Run:
    if not _still_holds(folder, manifest):
        remove(folder / MANIFEST)  # first, so that a half-removed folder is never taken for a run
        remove(folder)
        folder.mkdir(parents=True)
        write_json(folder / MANIFEST, manifest)
    return Run.open(workspace, folder)
