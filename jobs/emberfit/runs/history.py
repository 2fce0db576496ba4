"""The other runs of a pipeline."""

from contextlib import suppress

from emberfit.errors import UserError
from emberfit.runs.manifest import MANIFEST
from emberfit.runs.run import Run


def other_runs(run: Run) -> list[Run]:
    """Every other run in the pipeline's folder, finished or not, newest first."""
    others = []
    for manifest in run.folder.parent.glob(f"*/{MANIFEST}"):
        if manifest.parent.name != run.folder.name:
            with suppress(FileNotFoundError, UserError):  # being restarted, or of a newer format
                others.append(Run.open(run.workspace, manifest.parent))
    return sorted(others, key=lambda other: other.manifest.created, reverse=True)
