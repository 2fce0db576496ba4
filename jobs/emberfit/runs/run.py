"""A run's folder: the only thing that its stages share.

<runs>/<pipeline>/<run id>/
    manifest.json       format version, resolved spec, input fingerprints, library versions
    report.html
    <task>/             the task's files
        manifest.json   written last: the task's result and timing
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self, TypeVar

from upath import UPath

from emberfit.dataset.partitions import list_partitions
from emberfit.errors import UserError
from emberfit.execution.executor import Executor
from emberfit.execution.local import LocalExecutor
from emberfit.ingest.locations import needs_spark
from emberfit.ingest.result import IngestResult
from emberfit.runs.manifest import MANIFEST, Manifest
from emberfit.spec.load import parse_spec
from emberfit.spec.pipeline import Spec
from emberfit.storage.files import as_path, read_json, remove, whole_folder, write_json
from emberfit.storage.result import StageResult
from emberfit.workspace import Workspace

S = TypeVar("S", bound=Spec)
R = TypeVar("R", bound=StageResult)


def choose_executor(workspace: Workspace, spec: Spec) -> Executor:
    """Spark if it is asked for, as DAGs do, or if an input needs it. Size plays no part."""
    local = LocalExecutor(workspace)
    wants_spark = workspace.spark or any(map(needs_spark, spec.data.locations.values()))
    return local.on_spark() if wants_spark else local


@dataclass
class Run:
    workspace: Workspace
    folder: UPath
    manifest: Manifest
    _results: dict[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def open(cls, workspace: Workspace, folder: str | UPath) -> Self:
        folder = as_path(folder)
        return cls(workspace, folder, Manifest.read(folder))

    @cached_property
    def spec(self) -> Spec:
        return parse_spec(self.manifest.spec, str(self.folder / MANIFEST))

    def spec_as(self, kind: type[S]) -> S:
        assert isinstance(self.spec, kind)
        return self.spec

    @cached_property
    def executor(self) -> Executor:
        return choose_executor(self.workspace, self.spec)

    @property
    def ingest(self) -> IngestResult:
        return self.read(IngestResult)

    @property
    def report(self) -> UPath:
        return self.folder / "report.html"

    def others(self) -> list[Self]:
        """Every other run in the pipeline's folder, finished or not, newest first."""
        found = []
        for manifest in self.folder.parent.glob(f"*/{MANIFEST}"):
            if manifest.parent.name != self.folder.name:
                with suppress(FileNotFoundError, UserError):  # being restarted, or a newer format
                    found.append(self.open(self.workspace, manifest.parent))
        return sorted(found, key=lambda other: other.manifest.created, reverse=True)

    def partitions(self, task: str, table: str) -> list[str]:
        return list_partitions(self.folder / task / table)

    def finished(self, task: str) -> bool:
        return (self.folder / task / MANIFEST).exists()

    def read(self, kind: type[R], task: str | None = None) -> R:
        """A task's result. The task need be named only where several have this kind."""
        task = task or kind.stage
        if task not in self._results:
            stored = read_json(self.folder / task / MANIFEST)["summary"]
            # Format 1 nested the fields that a command shows.
            self._results[task] = kind.model_validate(stored | stored.get("result", {}))
        return self._results[task]

    def seconds(self, task: str) -> float:
        return read_json(self.folder / task / MANIFEST)["seconds"]

    def publish(self, task: str, work: Callable[[UPath], StageResult]) -> None:
        """Let `work` fill the task's folder. The manifest comes last, and alone says it is done."""
        self._results.pop(task, None)
        remove(self.folder / task / MANIFEST)
        started = time.perf_counter()
        with whole_folder(self.folder / task) as out:
            summary = work(out).model_dump(exclude_unset=True)
        seconds = round(time.perf_counter() - started, 3)
        write_json(self.folder / task / MANIFEST, {"seconds": seconds, "summary": summary})
