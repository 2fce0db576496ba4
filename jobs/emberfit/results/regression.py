"""The results of a regression's stages."""

from typing import Any

from pydantic import BaseModel, Field

from emberfit.dataset.plan import Plan
from emberfit.features.ranking import Correlation
from emberfit.features.target import Target
from emberfit.models.classification import Classifier
from emberfit.models.importance import Importance
from emberfit.models.risk import RiskReport
from emberfit.models.search import TrialSummary
from emberfit.registry.gate import Rule
from emberfit.spec.data import ColumnType
from emberfit.spec.families import Loss
from emberfit.storage.result import StageResult

Metrics = dict[str, dict[str, Any]]
"""By subset of the rows, then by name."""


class SplitResult(StageResult):
    stage, shown = "split", {"rows", "split", "loss"}

    rows: dict[str, int]
    split: str
    plan: Plan
    target: Target
    loss: Loss
    why_loss: str
    method: str
    test_file: bool
    time: str | None
    inputs: dict[str, ColumnType]
    left_out: dict[str, str]
    key_columns: dict[str, ColumnType]

    @property
    def is_cross_validated(self) -> bool:
        """Whether the test units are too few to judge by, so that all are held out in turn."""
        return self.plan.by == "unit" and len(self.plan.folds()) > 1 and not self.test_file


class FeaturesResult(StageResult):
    stage, shown = "features", {"left_out"}

    count: int
    left_out: dict[str, str]
    notes: list[str]


class RankResult(StageResult):
    stage, shown = "rank", {"ranking"}

    ranking: list[Correlation]
    selected: list[str]
    baseline: float
    """The best constant, for each unit of any exposure."""
    spearman_rows: int


class TrainResult(StageResult):
    trials: list[TrialSummary]


class SelectResult(StageResult):
    stage, shown = "select", {"importance"}

    model: dict[str, Any]
    """The recipe, as it describes itself."""
    leaderboard: list[TrialSummary]
    weights: dict[str, float]
    family_rmse: dict[str, float]
    held_out: dict[str, float | int]
    importance: list[Importance]
    notes: list[str]


class EvaluateResult(StageResult):
    stage, shown = "evaluate", {"metrics"}

    metrics: Metrics
    groups: dict[str, Any] | None
    classifier: Classifier | None
    noise: float | None
    """The standard error of the test loss, as a share of the baseline's; None if unknown."""
    at_last_rows: bool
    test_correlations: dict[str, float | None]
    points: dict[str, list[float | None]]
    curves: list[dict[str, Any]]
    risks: dict[str, RiskReport] = Field(default_factory=dict)


class RefitResult(StageResult):
    """Format 1 has only the model."""

    stage, shown = "refit", {"model", "trained_through"}

    model: dict[str, Any]
    trained_through: Any = None
    segments: list[int] = []
    rows: int = 0
    label_mean: float = 0


class Promotion(BaseModel):
    name: str
    version: int
    promoted: bool
    champion: int | None
    reason: str


class RegisterResult(StageResult):
    stage, shown = "register", {"registry"}

    registry: Promotion | None = None
    rules: list[Rule] = []

    @property
    def promoted(self) -> bool:
        return bool(self.registry and self.registry.promoted)
