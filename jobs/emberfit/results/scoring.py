"""The results of a scoring job's stages."""

from typing import Any

from pydantic import BaseModel

from emberfit.scoring.distributions import Distribution
from emberfit.storage.result import StageResult

PLOTTED = 12
"""How many features keep their whole distribution."""
LISTED = 1000
"""How many units of the service list the report shows."""


class ScoreResult(StageResult):
    stage = "score"
    shown = {"rows", "unscored", "warnings", "logged", "out", "model_version"}
    shown |= {"in_service", "out_of_service"}

    rows: int
    unscored: int
    warnings: int = 0
    logged: int = 0
    out: str
    model_version: int
    mean: float | None
    width: float | None
    problems: list[str]
    first_warnings: list[str] = []
    history_rows: int = 0
    """Those that it stored for later runs, besides the rows that it scored."""
    soonest: list[dict[str, Any]]
    """The start of the service list."""
    units: int = 0
    """How many of a fleet's it knows."""
    in_service: int = 0
    out_of_service: int = 0
    first_out_of_service: list[str] = []
    risks: list[str] = []
    target: str
    simulated_model: bool
    exported: dict[str, str | None] = {}
    """The fingerprint of the file that it wrote outside the run's folder."""


class FeatureDrift(BaseModel):
    feature: str
    distance: float
    chance: float
    drifted: bool
    change: str | None = None
    """What moved, in the data's units, if a quantile did."""


class DriftResult(StageResult):
    stage, shown = "drift", {"drift"}

    drift: list[FeatureDrift]
    """Those that have moved most first."""
    training: dict[str, Distribution]
    now: dict[str, Distribution]
    predictions: Distribution | None
