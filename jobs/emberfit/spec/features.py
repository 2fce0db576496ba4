"""The `features` and `rank` sections: what the models see."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from emberfit.spec.base import Many, Section

WindowRows = Annotated[int, Field(ge=2, le=100_000)]
"""A number of rows, the present one included."""


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Whether a column is among names or patterns with * and ?, in any letter case."""
    folded = name.casefold()
    return any(fnmatchcase(folded, pattern.casefold().replace("[", "[[]")) for pattern in patterns)


class FleetSettings(Section):
    """Features of each unit's history. Its sensors are the numeric columns other than settings."""

    settings: Many[str] = []
    """Columns that tell the operating regime."""
    windows: Many[WindowRows] | None = None
    baseline: PositiveInt | None = None
    """How many of a life's first rows make its baseline. Unset, both follow the lives' length."""
    health_index: bool = True


class FeatureSettings(Section):
    use: Many[str] = ["*"]
    drop: Many[str] = []
    keep: Many[str] = []
    """Columns to use although they look like an id, a split marker or the target itself."""
    categorical: Many[str] = []
    max_categories: int = Field(200, ge=1, le=2000)
    scale: Literal["standard", "minmax", "none"] = "standard"
    rolling: Many[WindowRows] = []
    fleet: FleetSettings | None = None
    pca: PositiveInt | Annotated[float, Field(gt=0, lt=1)] | None = None
    """A number of components, or the share of variance to keep."""
    products: bool = False

    def offers(self, column: str) -> bool:
        settings = self.fleet.settings if self.fleet else []
        wanted = [*self.use, *self.keep, *self.categorical, *settings]
        return matches(column, wanted) and not matches(column, self.drop)


class Selection(Section):
    top: PositiveInt | None = None
    max_correlation: float | None = Field(None, gt=0, le=1)
    """Pass over a feature that correlates more than this with a stronger one."""
    select: Many[str] = []

    @model_validator(mode="after")
    def _one_way_to_choose(self) -> Self:
        if self.select and (self.top or self.max_correlation):
            raise ValueError("give either `select`, or `top` and `max_correlation`")
        return self
