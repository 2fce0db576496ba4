"""A LightGBM model, kept in the library's own text format."""

from __future__ import annotations

from functools import lru_cache
from threading import current_thread, main_thread
from typing import TYPE_CHECKING, Literal

import numpy as np

from emberfit.features.frame import Frame
from emberfit.features.selector import StoredSelector
from emberfit.models.additive import Additive
from emberfit.models.links import Response
from emberfit.models.regressor import Regressor

if TYPE_CHECKING:
    from lightgbm import Booster

_TREES_IN_CACHE = 24


class Boosted(Regressor, Response):
    kind: Literal["boosted"] = "boosted"
    selector: StoredSelector
    text: str
    rounds: int
    start: Additive | None = None
    """The model whose errors the trees correct."""

    def predict(self, frame: Frame) -> np.ndarray:
        values = self.selector.with_codes(frame)
        # A thread of a pool has one core. LightGBM would start a thread for every core in each.
        threads = 0 if current_thread() is main_thread() else 1
        values, raw = np.ascontiguousarray(values), np.zeros(len(values))
        for booster in _boosters(self.text, self.rounds):
            raw += booster.predict(values, raw_score=True, num_threads=threads)
        return self.mean(raw + self.start.raw(values) if self.start else raw)

    def shares(self) -> dict[str, float]:
        """The start explains most."""
        return self.start.shares() if self.start else super().shares()


@lru_cache(maxsize=8)
def _boosters(text: str, rounds: int) -> list[Booster]:
    """A few trees each. All rows pass through those while they are in the processor's cache,
    which takes half the time. Each booster reads the rows anew, so wide ones get more trees."""
    from lightgbm import Booster

    whole = Booster(model_str=text)
    size = max(_TREES_IN_CACHE, whole.num_feature() // 2)
    texts = (whole.model_to_string(min(size, rounds - at), at) for at in range(0, rounds, size))
    return [Booster(model_str=own) for own in texts]
