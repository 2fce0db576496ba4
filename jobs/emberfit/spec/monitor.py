"""The spec of a job that judges logged predictions against true values."""

from typing import Literal, Self

from pydantic import NonNegativeFloat, PositiveInt, model_validator

from emberfit.spec.base import Many, Name
from emberfit.spec.pipeline import AssetName, DeclaredAsset, Spec
from emberfit.spec.registry import RegistryAddress


class MonitorSpec(Spec):
    """`data.train` holds the true values. What `data` leaves unset is as it was in training."""

    kind: Literal["monitor"] = "monitor"
    model: Name
    """The regression pipeline whose champion is judged."""
    version: PositiveInt | None = None
    """A version to judge in place of the champion. A run's manifest records the one it judged."""
    registry: RegistryAddress = RegistryAddress()
    by: str | None = None
    """The column whose groups get their own figures."""
    tolerance: NonNegativeFloat = 0.1
    """The least rise in error, and the least bias, that matter, as shares."""
    on_alert: Many[DeclaredAsset | AssetName] = []
    """Assets that its DAG updates when a run alerts."""

    @model_validator(mode="after")
    def _apart_from_its_model(self) -> Self:
        if self.name == self.model:
            raise ValueError(f"name the monitor apart from its model: {self.model}_monitor.")
        return self

    def named_columns(self) -> list[str]:
        own = [*(self.data.key or []), *filter(None, [self.data.weight])]
        return list(dict.fromkeys([*super().named_columns(), *own]))
