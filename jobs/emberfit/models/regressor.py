"""What every fitted model can do."""

from abc import abstractmethod

import numpy as np

from emberfit.features.frame import Frame
from emberfit.features.stored import Stored


class Regressor(Stored):
    kind: str
    importance: dict[str, float] = {}
    """How much the model leans on each feature, in any unit."""

    def shares(self) -> dict[str, float]:
        total = sum(self.importance.values())
        return {name: own / total for name, own in self.importance.items() if own}

    @abstractmethod
    def predict(self, frame: Frame) -> np.ndarray:
        """A value for every row. It may depend on earlier rows of the life, never on later ones."""
