"""The `split` section: which rows train, which choose the model and which judge it."""

from typing import Literal, Self

from pydantic import Field, model_validator

from emberfit.spec.base import Section


class Split(Section):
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
