"""The spec of a regression pipeline."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, model_validator

from emberfit.spec.base import Section
from emberfit.spec.families import Training
from emberfit.spec.features import FeatureSettings, FleetSettings, Selection
from emberfit.spec.pipeline import Spec
from emberfit.spec.registry import Registry


class Split(Section):
    """Which rows train, which choose the model and which judge it."""

    by: Literal["auto", "unit", "time", "row"] = "auto"
    validation: float = Field(0.1, ge=0, lt=1)
    test: float = Field(0.1, gt=0, lt=1)
    """Not taken when `data.test` has labelled rows."""
    folds: int | None = Field(None, ge=0, le=20)
    """0 searches on the validation set alone. Unset: 5 unless the validation set is large."""

    @model_validator(mode="after")
    def _leave_rows_to_learn_from(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("validation and test leave no rows for training")
        if self.folds == 1 or (self.folds == 0 and not self.validation):
            raise ValueError("the search needs a validation share or at least 2 folds")
        return self


class Evaluation(Section):
    by: str | None = None
    """The column whose groups get their own metrics; by default the unit."""
    level: float = Field(0.9, ge=0.5, lt=1)
    """The share of rows that prediction intervals should cover."""
    in_service: tuple[NonNegativeFloat, NonNegativeFloat] | None = None
    """The remaining lives at which units are judged; by default up to 1.2 times the cap."""
    nasa_score: bool = False
    """Print it. It means something only where time is in an engine's cycles."""


class RegressionSpec(Spec):
    kind: Literal["regression"] = "regression"
    split: Split = Split()
    features: FeatureSettings = FeatureSettings()
    rank: Selection = Selection()
    train: Training = Training()
    evaluate: Evaluation = Evaluation()
    registry: Registry = Registry()

    @model_validator(mode="after")
    def _name_the_columns_that_are_needed(self) -> Self:
        data, features = self.data, self.features
        wears = "degradation" in self.train.families
        loss = self.train.loss
        is_rate = loss in ("auto", "poisson", "tweedie")
        censors = data.life and (data.life.horizons or data.life.maintenance)
        may_survive = loss in ("auto", "survival")
        histories = data.unit and data.time
        needs = [
            (True, data.target, "a regression needs data.target"),
            (self.split.by == "unit", data.unit, "split.by: unit needs data.unit"),
            (features.rolling, histories, "features.rolling needs data.unit and data.time"),
            (features.fleet, histories, "features.fleet needs data.unit and data.time"),
            (wears, data.life, "the degradation family needs data.life"),
            (wears, self.fleet, "the degradation family needs features.fleet"),
            (wears, not features.pca, "the degradation family needs sensors, not features.pca"),
            (self.evaluate.in_service, data.life, "evaluate.in_service needs data.life"),
            (data.exposure, is_rate, "data.exposure needs train.loss: poisson, tweedie or auto"),
            (loss == "survival", data.life, "train.loss: survival needs data.life"),
            (censors, may_survive, "data.life.horizons and maintenance need train.loss: survival"),
            (data.life, loss != "binary", "data.life needs another train.loss than binary"),
        ]
        for asked, present, message in needs:
            if asked and not present:
                raise ValueError(message)
        return self

    @property
    def target(self) -> str:
        assert self.data.target
        return self.data.target

    @property
    def cap(self) -> float | None:
        return self.data.life.cap if self.data.life else None

    @property
    def in_service(self) -> tuple[float, float] | None:
        return self.evaluate.in_service or ((0, 1.2 * self.cap) if self.cap else None)

    @property
    def fleet(self) -> FleetSettings | None:
        """A remaining life gets features of its history, unless the spec makes its own."""
        own = self.features
        is_made = own.rolling or own.pca or own.products or self.rank.select
        return own.fleet or (FleetSettings() if self.data.life and not is_made else None)

    def why_survival(self, has_censored_rows: bool) -> str | None:
        life, train = self.data.life, self.train
        if not life or train.loss != "auto":
            return "the spec asks for it" if train.loss == "survival" else None
        if life.horizons or life.maintenance:
            return "the spec has " + ("horizons" if life.horizons else "services")
        return "some lives have not ended" if has_censored_rows and train.fits_any_loss else None

    def named_columns(self) -> list[str]:
        own = self.data.weight, self.data.exposure, self.evaluate.by
        return [*super().named_columns(), *filter(None, own)]

    def uses(self, column: str) -> bool:
        return super().uses(column) or self.features.offers(column)

    def tasks_of(self, stage: str) -> list[str]:
        return [f"train_{name}" for name in self.train.chosen()] if stage == "train" else [stage]
