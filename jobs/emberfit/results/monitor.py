"""The result of a monitor's own stage."""

from contextlib import suppress
from datetime import datetime
from typing import Self

from pydantic import BaseModel

from emberfit.monitoring.findings import Finding
from emberfit.scoring.log import live_folder
from emberfit.storage.files import read_json, write_json
from emberfit.storage.result import StageResult
from emberfit.workspace import Workspace

_LATEST = "latest.json"


class Matching(BaseModel):
    """What became of the true values. `rescored` and `awaiting` overlap or lie outside them."""

    matched: int = 0
    unmatched: int = 0
    learned: int = 0
    invalid: int = 0
    no_key: int = 0
    no_value: int = 0
    no_time: int = 0
    copies: int = 0
    conflicting: int = 0
    ambiguous: int = 0
    rescored: int = 0
    awaiting: int = 0


class MonitorResult(StageResult):
    stage, shown = "monitor", {"model_version", "key", "period", "by", "matching", "live"}

    model_version: int
    key: list[str]
    period: str
    is_dated: bool
    by: str | None
    matching: Matching
    live: list[Finding]
    """For the prediction, or for each of a fleet's risks."""
    notes: list[str]


class LatestCheck(BaseModel):
    """What a model's page shows of the latest monitor run."""

    job: str
    folder: str
    at: datetime
    result: MonitorResult

    @classmethod
    def read(cls, workspace: Workspace, model: str) -> Self | None:
        with suppress(FileNotFoundError):
            return cls.model_validate(read_json(live_folder(workspace, model) / _LATEST))
        return None

    def save(self, workspace: Workspace, model: str) -> None:
        write_json(live_folder(workspace, model) / _LATEST, self)
