"""The `train` section: each model family's grid. Parameters keep their library's names."""

from itertools import product
from math import prod
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SerializeAsAny,
    create_model,
    field_validator,
    model_validator,
)

from emberfit.errors import did_you_mean
from emberfit.spec.base import Many, Section, as_list

MAX_TRIALS = 1000

Share = Annotated[float, Field(ge=0, le=1)]
Fraction = Annotated[float, Field(gt=0, le=1)]
Link = Literal["identity", "log", "inverse", "logit", "probit", "cloglog", "sqrt"]


class ParameterGrid(Section):
    """Every field lists the values to try; the search takes every combination."""

    solver: ClassVar[str]
    """The module of `emberfit.models.families` that fits it."""
    fixed: ClassVar[dict[str, Any]] = {}

    def settings(self) -> list[dict[str, Any]]:
        axes = dict(self)
        return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]

    @model_validator(mode="after")
    def _stay_searchable(self) -> Self:
        trials = prod(len(values) for _, values in self)
        if not 1 <= trials <= MAX_TRIALS:
            raise ValueError(f"the grid has {trials:,} settings; it needs 1 to {MAX_TRIALS:,}")
        return self


class MeanGrid(ParameterGrid):
    solver = "mean"


class LinearGrid(ParameterGrid):
    solver = "elastic_net"
    fitIntercept: Many[bool] = [True]


class RidgeGrid(LinearGrid):
    regParam: Many[NonNegativeFloat | None] = [None]
    """Unset, a range of penalties is scaled to the target's deviation."""


class LassoGrid(RidgeGrid):
    fixed = {"elasticNetParam": 1.0}


class ElasticNetGrid(RidgeGrid):
    elasticNetParam: Many[Share] = [0.2, 0.5, 0.8]


class GradientDescentGrid(ParameterGrid):
    solver = "gradient_descent"
    step: Many[PositiveFloat] = [0.01, 0.1, 1]
    iterations: Many[Annotated[int, Field(ge=1, le=100_000)]] = [100, 500]
    regParam: Many[NonNegativeFloat] = [0]
    fitIntercept: Many[bool] = [True]


class GlrGrid(ParameterGrid):
    solver = "glr"
    family: Many[Literal["gaussian", "poisson", "gamma", "binomial"]] = ["gaussian"]
    link: Many[Link | None] = [None]
    regParam: Many[NonNegativeFloat] = [0]
    fitIntercept: Many[bool] = [True]


class TreeGrid(ParameterGrid):
    solver = "tree"
    maxDepth: Many[Annotated[int, Field(ge=0, le=30)]] = [5, 10]
    maxBins: Many[Annotated[int, Field(ge=2, le=4096)]] = [32]


class LightGbmGrid(ParameterGrid):
    solver = "boosting"
    num_leaves: Many[Annotated[int, Field(ge=2, le=4096)]] = [8, 48]
    learning_rate: Many[Fraction] = [0.06]
    min_data_in_leaf: Many[PositiveInt] = [20]
    feature_fraction: Many[Fraction] = [0.7]
    lambda_l2: Many[NonNegativeFloat] = [1]
    extra_trees: Many[bool] = [False]
    rounds: Many[PositiveInt] = [1000]
    """At most: early stopping chooses."""


class DegradationGrid(ParameterGrid):
    solver = "degradation"
    modes: Many[Annotated[int, Field(ge=1, le=8)] | None] = [None]
    """How many fault modes the fleet has. Unset, they are found from the training units."""
    reads: Many[Literal["sensors", "states"]] = ["sensors", "states"]
    """States exist only with several regimes; without them that setting is not tried."""
    directions: Many[Annotated[int, Field(ge=1, le=20)]] = [3]
    samples: Many[Annotated[int, Field(ge=64, le=65_536)]] = [512]


FAMILIES: dict[str, type[ParameterGrid]] = {
    "mean": MeanGrid,
    "linear": LinearGrid,
    "ridge": RidgeGrid,
    "lasso": LassoGrid,
    "elastic_net": ElasticNetGrid,
    "gradient_descent": GradientDescentGrid,
    "glr": GlrGrid,
    "tree": TreeGrid,
    "lightgbm": LightGbmGrid,
    "degradation": DegradationGrid,
}


class Training(Section):
    families: dict[str, SerializeAsAny[ParameterGrid]] = Field(
        {"mean": MeanGrid(), "ridge": RidgeGrid(), "lightgbm": LightGbmGrid()}, min_length=1
    )
    only: Many[str] = []
    """Narrows a run to some of the families."""
    blend: bool = True
    memory_mb: PositiveFloat = 1024
    """What one task may hold to grow a tree or a LightGBM model. Past it, MLlib does that."""

    @field_validator("families", mode="before")
    @classmethod
    def _read_grids(cls, families: Any) -> Any:
        """A family named with nothing under it takes its default grid."""
        if isinstance(families, str | list):
            families = dict.fromkeys(map(str, as_list(families)))
        if not isinstance(families, dict):
            return families
        for name in families:
            if name not in FAMILIES:
                raise ValueError(f"unknown family {name!r}. {did_you_mean(str(name), FAMILIES)}")
        grids: dict[str, Any] = {name: (FAMILIES[name], ...) for name in families}
        return dict(create_model("Grids", **grids).model_validate(families))

    @model_validator(mode="after")
    def _narrow_to_known_families(self) -> Self:
        for name in self.only:
            if name not in self.families:
                hint = did_you_mean(name, self.families)
                raise ValueError(f"only: {name!r} is not among the families. {hint}")
        return self

    def chosen(self) -> list[str]:
        return [name for name in self.families if not self.only or name in self.only]
