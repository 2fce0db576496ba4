"""The specs of kernel density and kernel regression jobs."""

import math
from datetime import UTC, date, datetime
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    field_validator,
    model_validator,
)

from emberfit.errors import did_you_mean
from emberfit.spec.base import Location, Many, Section
from emberfit.spec.pipeline import Spec

KernelName = Literal["epanechnikov", "uniform", "triangular", "biweight", "gaussian"]
MAX_POINTS, MAX_JOINT_POINTS = 16_384, 256


def _as_position(value: Any) -> Any:
    """A number stays as it is, and a date or time becomes days since 1970 (UTC)."""
    if not isinstance(value, str | date):
        return value
    try:
        return float(str(value))
    except ValueError:
        time = datetime.fromisoformat(str(value))
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp() / 86_400


def _number_or_rule(value: Any, rules: tuple[str, ...]) -> float | str:
    if (text := str(value).lower()) in rules:
        return text
    try:
        number = float(text)
    except ValueError:
        advice = did_you_mean(text, rules)
        raise ValueError(f"{value!r} is neither a number nor a rule. {advice}") from None
    if not 0 < number < math.inf:
        raise ValueError(f"must be a finite number above 0, not {value}.")
    return number


Position = Annotated[float, BeforeValidator(_as_position)]


class Range(Section):
    lower: Position | None = None
    upper: Position | None = None

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.limits[0] >= self.limits[1]:
            raise ValueError("lower must be less than upper.")
        return self

    @property
    def limits(self) -> tuple[float, float]:
        return (
            -math.inf if self.lower is None else self.lower,
            math.inf if self.upper is None else self.upper,
        )


class Grid(Range):
    """Where the curve is evaluated. With nothing set, evenly over the bulk of the data."""

    points: int | None = Field(None, ge=2, le=MAX_POINTS)
    """So many points from the minimum to the maximum, or from `lower` to `upper`."""
    spacing: Literal["even", "random"] = "even"
    at: list[Position] | None = Field(None, min_length=1, max_length=MAX_POINTS)

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        others = (self.points, self.lower, self.upper)
        if self.at and (self.spacing == "random" or any(key is not None for key in others)):
            raise ValueError("`at` lists the points, so it goes with no other key.")
        return self

    @property
    def is_positive(self) -> bool:
        return all(x > 0 for x in (self.lower, self.upper, *(self.at or ())) if x is not None)

    @property
    def size(self) -> int | None:
        """The number of points, if that is set."""
        return len(self.at) if self.at else self.points


class Compare(Section):
    reference: Location | None = None
    """A run's folder. If unset, the preceding run of this pipeline is the reference."""
    threshold: float | Literal["auto"] | None = None
    """Alert when a curve is further than this from the reference's or, with `auto`, has moved."""

    @field_validator("threshold", mode="plain")
    @classmethod
    def _number_or_auto(cls, value: Any) -> float | str | None:
        return None if value is None else _number_or_rule(value, ("auto",))


class Normal(Section):
    shape: Literal["normal"]
    mean: float = 0
    deviation: PositiveFloat = 1


class Sine(Section):
    shape: Literal["sine"]
    amplitude: float = 1
    scale: PositiveFloat = 1
    """y = amplitude · sin(x / scale)."""


class KernelSpec(Spec):
    rules: ClassVar[tuple[str, ...]] = ("sheather-jones", "silverman", "scott", "auto")
    """The first is what `auto` stands for."""

    by: str | None = None
    weight: str | None = None
    kernel: KernelName = "epanechnikov"
    bandwidth: float | str = "auto"
    scale: Literal["auto", "linear", "log"] = "auto"
    """Of x. `auto` is linear unless the bandwidth is `auto` too."""
    period: PositiveFloat | None = None
    """x is cyclic, as the hour of day is with 24."""
    grid: Grid = Grid()
    compare: Compare = Compare()

    @field_validator("bandwidth", mode="plain")
    @classmethod
    def _bandwidth(cls, value: Any) -> float | str:
        return _number_or_rule("sheather-jones" if str(value).lower() == "sj" else value, cls.rules)

    @field_validator("grid", mode="before")
    @classmethod
    def _short_grid(cls, value: Any) -> Any:
        if isinstance(value, list):
            return {"at": value}
        return {"points": value} if isinstance(value, int) else value

    @model_validator(mode="after")
    def _one_axis(self) -> Self:
        if self.scale == "log" and self.period:
            raise ValueError("a cyclic x has no log scale. Remove `period` or `scale`.")
        if self.scale == "log" and not self.grid.is_positive:
            raise ValueError("grid: on a log scale its points must be above 0.")
        return self

    @property
    def rule(self) -> str | None:
        """What chooses the bandwidth, unless it is given."""
        if not isinstance(self.bandwidth, str):
            return None
        return self.rules[0] if self.bandwidth == "auto" else self.bandwidth

    @property
    def limits(self) -> tuple[float, float]:
        """The bounds of x."""
        return Range().limits

    def measured(self) -> list[str]:
        """The columns that each get their own curves."""
        raise NotImplementedError

    def numeric_columns(self) -> list[str]:
        return [*self.measured(), *filter(None, [self.weight])]

    def named_columns(self) -> list[str]:
        names = [*super().named_columns(), *self.numeric_columns(), *filter(None, [self.by])]
        return list(dict.fromkeys(names))


class DensitySpec(KernelSpec):
    kind: Literal["density"] = "density"
    columns: Many[str] = Field(min_length=1)
    bounds: Range = Range()
    above: Many[Position] = Field([], max_length=20)
    """Values, for each of which the chance of exceeding it is wanted."""
    joint: bool = False
    """Also estimate the two columns' density together."""
    truth: Normal | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.period and self.bounds != Range():
            raise ValueError("a cyclic x has no bounds. Remove `period` or `bounds`.")
        if self.joint and len(self.measured()) != 2:
            raise ValueError(f"joint: it takes two columns, not {len(self.measured())}.")
        if self.joint and not 2 <= (self.grid.size or 2) <= MAX_JOINT_POINTS:
            raise ValueError(f"grid: a joint density takes 2 to {MAX_JOINT_POINTS} points a side.")
        return self

    @property
    def limits(self) -> tuple[float, float]:
        return self.bounds.limits

    def measured(self) -> list[str]:
        return list(dict.fromkeys(self.columns))


class SmoothSpec(KernelSpec):
    rules = ("cv", *KernelSpec.rules)

    kind: Literal["smooth"] = "smooth"
    x: str
    y: Many[str] = Field(min_length=1)
    degree: Literal[0, 1] = 0
    quantiles: Many[Annotated[float, Field(gt=0, lt=1)]] = Field([], max_length=7)
    """Shares, such as 0.5 and 0.95, each of which gets a curve of that quantile of y."""
    leave_out: NonNegativeFloat | None = None
    """Rows this near in x count as dependent. If unset, a block for dates and none for numbers."""
    level: float = Field(0.95, gt=0, lt=1)
    truth: Sine | None = None

    def measured(self) -> list[str]:
        return list(dict.fromkeys(self.y))

    def numeric_columns(self) -> list[str]:
        return [self.x, *super().numeric_columns()]
