"""The spec of a scoring job."""

from pathlib import PurePath
from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from emberfit.spec.base import Location, Name
from emberfit.spec.data import Input
from emberfit.spec.pipeline import Spec
from emberfit.spec.registry import RegistryAddress


class ScoringSpec(Spec):
    """`data.train` holds the rows to score. What `data` leaves unset is as it was in training."""

    kind: Literal["scoring"] = "scoring"
    model: Name
    """The regression pipeline whose champion scores."""
    version: PositiveInt | None = None
    """A version to use in place of the champion. A run's manifest records the one it used."""
    registry: RegistryAddress = RegistryAddress()
    out: Location | None = None
    """A CSV or Parquet file for the predictions. `{run}` stands for the run's id."""
    history: Input | None = None
    """Earlier rows of a fleet's units, which are read but not scored."""
    only_new: bool = True
    """Leave out a fleet's rows that an earlier run scored with the same version."""
    new_units: bool = False
    """Take each unit's first row as the start of its life, whatever its time."""
    explain: bool = False
    """Add `effect_base` and each input column's effect, which sum to the prediction."""
    latest: bool = False
    """Write to `out` a row for each unit in service, the most urgent first, and no other rows."""
    drift_threshold: float = Field(0.2, gt=0, le=1)
    inputs: list[str] = Field(default_factory=list)
    """The model's columns. Filled in when a run starts."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.name == self.model:
            raise ValueError(f"name the scoring job apart from its model: {self.model}_scoring.")
        if self.data.target:
            raise ValueError("data.target: scoring reads no labels. Remove the key.")
        if self.out and PurePath(self.out).suffix.lower() not in (".csv", ".parquet", ".pq", ""):
            raise ValueError(f"out: end {self.out} in .csv or .parquet.")
        return self

    def named_columns(self) -> list[str]:
        return list(dict.fromkeys([*super().named_columns(), *self.inputs]))
