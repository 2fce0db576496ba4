"""The spec of a regression pipeline."""

from typing import Literal

from emberfit.spec.pipeline import Spec
from emberfit.spec.registry import Registry


class RegressionSpec(Spec):
    kind: Literal["regression"] = "regression"
    registry: Registry = Registry()

    def uses(self, column: str) -> bool:
        return True
