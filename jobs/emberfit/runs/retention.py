"""Pruning old runs' copies of their input. What a run found or made is never pruned."""

from datetime import UTC, datetime, timedelta

from upath import UPath

from emberfit.runs.run import Run
from emberfit.storage.files import is_draft, remove, write_whole

INTERMEDIATE = ("ingest", "split", "features", "rank", "train_")
"""The tasks whose files, but for their JSON, only later tasks of the same run read."""
ABANDONED_AFTER = timedelta(days=7)
"""Until then, an unfinished run may be in progress or waiting for its rerun."""

_MARKER = "pruned"


def prune(run: Run) -> None:
    """Prune the pipeline's runs past the newest `keep_runs`, of which this one counts as one."""
    for old in run.others()[run.spec.keep_runs - 1 :]:
        is_abandoned = datetime.now(UTC) - old.manifest.created > ABANDONED_AFTER
        if (is_abandoned or old.finished("report")) and not is_pruned(old.folder):
            _prune(old.folder)


def is_pruned(folder: UPath) -> bool:
    return (folder / _MARKER).exists()


def _prune(folder: UPath) -> None:
    write_whole(folder / _MARKER, b"")  # first, so that a half-pruned run is never resumed
    for task in folder.iterdir():
        if is_draft(task):
            remove(task)
        elif task.name.startswith(INTERMEDIATE) and task.is_dir():
            for path in task.iterdir():
                if path.suffix != ".json":
                    remove(path)
