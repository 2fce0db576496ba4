"""A run's folder: the only thing that its stages share.

<runs>/<pipeline>/<run id>/
    manifest.json       format version, resolved spec, input fingerprints, library versions
    report.html
    <task>/             the task's files
        manifest.json   written last: the task's summary and timing
"""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import uuid4

from upath import UPath

from emberfit.runs.files import move, read_json, remove, write_json
from emberfit.runs.manifest import MANIFEST, Manifest
from emberfit.spec.load import parse_spec
from emberfit.spec.pipeline import Spec
from emberfit.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

S = TypeVar("S", bound=Spec)

FEW_VALUES = 4_000_000

Summary = dict[str, Any]
"""What a task found, as JSON. Its `result` joins the CLI's JSON; `headline` lines are printed."""


@dataclass
class Run:
    workspace: Workspace
    folder: UPath
    manifest: Manifest

    @classmethod
    def open(cls, workspace: Workspace, folder: str | UPath) -> Run:
        folder = UPath(folder)
        return cls(workspace, folder, Manifest.read(folder))

    @cached_property
    def spec(self) -> Spec:
        return parse_spec(self.manifest.spec, str(self.folder / MANIFEST))

    def spec_as(self, kind: type[S]) -> S:
        assert isinstance(self.spec, kind)
        return self.spec

    @cached_property
    def spark(self) -> SparkSession:
        from emberfit.engine.session import connect

        return connect(self.workspace)

    def spark_for(self, values: int) -> SparkSession | None:
        """None for a pass over so few values that it takes less time than starting Spark."""
        return self.spark if values > FEW_VALUES else None

    @property
    def report(self) -> UPath:
        return self.folder / "report.html"

    def finished(self, task: str) -> bool:
        return (self.folder / task / MANIFEST).exists()

    def summary(self, task: str) -> Summary:
        return read_json(self.folder / task / MANIFEST)["summary"]

    def seconds(self, task: str) -> float:
        return read_json(self.folder / task / MANIFEST)["seconds"]

    def publish(self, task: str, work: Callable[[UPath], Summary]) -> None:
        """Let `work` fill a hidden folder, then show it as the task's: whole, or not at all."""
        for stale in self.folder.glob(f"_draft-{task}-*"):
            remove(stale)
        draft = self.folder / f"_draft-{task}-{uuid4().hex[:8]}"
        started = time.perf_counter()
        try:
            draft.mkdir()
            summary = work(draft)
            remove(self.folder / task)
            if draft.exists():  # an object store has no empty folders
                move(draft, self.folder / task)
        finally:
            remove(draft)
        seconds = round(time.perf_counter() - started, 3)
        write_json(self.folder / task / MANIFEST, {"seconds": seconds, "summary": summary})
