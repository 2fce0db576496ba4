"""The `train` section: each model family's grid. Parameters keep their library's names."""

from functools import cache
from itertools import product
from math import prod
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, create_model, field_validator, model_validator

from emberfit.errors import did_you_mean
from emberfit.spec.base import Many, Section, as_list

MAX_TRIALS = 1000

Loss = Literal["squared", "absolute", "poisson", "gamma", "tweedie", "binary", "survival"]
Link = Literal["identity", "log", "inverse", "logit", "probit", "cloglog", "sqrt"]


class Family:
    """The module of `emberfit.models.families` that fits it, and the parameters of its grid."""

    def __init__(self, solver: str, fixed: dict[str, Any] | None = None, **axes: Any) -> None:
        self.solver, self.fixed, self.axes = solver, fixed or {}, axes

    @property
    def is_learner(self) -> bool:
        """Whether it reads rows in one task. Then it fits any loss, and reads categories' codes."""
        return self.solver in ("additive", "boosting", "contrasts", "kernel_ridge")


def axis(kind: Any, tried: list[Any], **bounds: Any) -> Any:
    """A parameter's type, the values to try unless the spec lists others, and their bounds."""
    return Many[Annotated[kind, Field(**bounds)]], tried


_INTERCEPT = {"fitIntercept": axis(bool, [True])}
# Unset, a range of penalties is scaled to the target's deviation.
_RIDGE = _INTERCEPT | {"regParam": axis(float | None, [None], ge=0)}


def _up_to(values: int) -> dict[str, Any]:
    """The size of table past which a family is left out, since it would cost more than it gives."""
    return {"max_values": axis(int, [values], gt=0)}


def _boosting(**tried: Any) -> dict[str, Any]:
    """What is unset follows the table's size and its kind of features."""
    return {
        name: axis(kind, [tried.get(name, usual)], **bounds)
        for name, kind, usual, bounds in (
            ("num_leaves", int | None, None, {"ge": 2, "le": 4096}),
            ("learning_rate", float, 0.06, {"gt": 0, "le": 1}),
            ("min_data_in_leaf", int | None, None, {"gt": 0}),
            ("feature_fraction", float | None, None, {"gt": 0, "le": 1}),
            ("bagging_fraction", float | None, None, {"gt": 0, "le": 1}),
            ("lambda_l2", float | None, None, {"ge": 0}),
            ("extra_trees", bool | None, None, {}),
            ("rounds", int, 1000, {"gt": 0}),  # at most: early stopping chooses
        )
    }


FAMILIES = {
    "mean": Family("mean"),
    "linear": Family("elastic_net", **_INTERCEPT),
    "ridge": Family("elastic_net", **_RIDGE),
    "lasso": Family("elastic_net", fixed={"elasticNetParam": 1.0}, **_RIDGE),
    "elastic_net": Family(
        "elastic_net", **_RIDGE, elasticNetParam=axis(float, [0.2, 0.5, 0.8], ge=0, le=1)
    ),
    "gradient_descent": Family(
        "gradient_descent",
        step=axis(float, [0.01, 0.1, 1], gt=0),
        iterations=axis(int, [100, 500], ge=1, le=100_000),
        regParam=axis(float, [0], ge=0),
        **_INTERCEPT,
    ),
    "glr": Family(
        "glr",
        family=axis(Literal["gaussian", "poisson", "gamma", "binomial"], ["gaussian"]),
        link=axis(Link | None, [None]),
        regParam=axis(float, [0], ge=0),
        **_INTERCEPT,
    ),
    "tree": Family(
        "tree", maxDepth=axis(int, [5, 10], ge=0, le=30), maxBins=axis(int, [32], ge=2, le=4096)
    ),
    "additive": Family("additive", **_up_to(20_000_000)),
    "lightgbm": Family("boosting", **_boosting()),
    "extra_trees": Family(
        "boosting",
        **_boosting(extra_trees=True, num_leaves=48, min_data_in_leaf=3, feature_fraction=0.7),
        **_up_to(1_000_000),
    ),
    "boosted_additive": Family(
        "boosting",
        fixed={"start": "additive"},
        **_boosting(num_leaves=16, learning_rate=0.04, feature_fraction=0.5),
        **_up_to(4_000_000),
    ),
    "boosted_contrasts": Family("contrasts", **_boosting(), **_up_to(1_000_000)),
    "kernel_ridge": Family(
        "kernel_ridge", region=axis(int, [5000], ge=100, le=20_000), **_up_to(1_000_000)
    ),
    "degradation": Family(
        "degradation",
        modes=axis(int | None, [None], ge=1, le=8),  # unset, they are found from the units
        reads=axis(Literal["sensors", "states"], ["sensors", "states"]),  # states need regimes
        directions=axis(int, [3], ge=1, le=20),
        samples=axis(int, [512], ge=64, le=65_536),
    ),
}
PORTFOLIO = (
    *("mean", "ridge", "additive"),
    *("lightgbm", "extra_trees", "boosted_additive", "boosted_contrasts", "kernel_ridge"),
)
"""The families of a spec that names none."""


class _Grid(Section):
    @model_validator(mode="after")
    def _stay_searchable(self) -> Self:
        trials = prod(len(values) for _, values in self)
        if not 1 <= trials <= MAX_TRIALS:
            raise ValueError(f"the grid has {trials:,} settings; it needs 1 to {MAX_TRIALS:,}")
        return self


@cache
def _grid(family: str) -> type[_Grid]:
    return create_model(f"{family.title()}Grid", __base__=_Grid, **FAMILIES[family].axes)


class Training(Section):
    families: dict[str, dict[str, list[Any]]] = Field(
        {name: {} for name in PORTFOLIO}, min_length=1
    )
    only: Many[str] = []
    """Narrows a run to some of the families."""
    loss: Loss | Literal["auto"] = "auto"
    blend: bool = True
    minutes: PositiveFloat | None = None
    """A bound on the search's time."""
    memory_mb: PositiveFloat = 1024
    """What one task may hold of the training rows. Past it, trees grow across Spark's tasks."""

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
        grids: dict[str, Any] = {name: (_grid(name), ...) for name in families}
        return create_model("Grids", **grids).model_validate(families).model_dump()

    @model_validator(mode="after")
    def _narrow_to_known_families(self) -> Self:
        for name in self.only:
            if name not in self.families:
                hint = did_you_mean(name, self.families)
                raise ValueError(f"only: {name!r} is not among the families. {hint}")
        return self

    def chosen(self) -> list[str]:
        return [name for name in self.families if not self.only or name in self.only]

    @property
    def fits_any_loss(self) -> bool:
        """`degradation` knows only squared error, and is named where it is expected to win."""
        families = self.chosen()
        return any(FAMILIES[own].is_learner for own in families) and "degradation" not in families

    def settings(self, family: str) -> list[dict[str, Any]]:
        """Every combination of the values in the family's grid."""
        axes = self.families[family]
        return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
