"""Recognising what kind of target a table has, and so the loss to learn it by."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from operator import add

import numpy as np

from emberfit.dataset.columns import Profile
from emberfit.dataset.partitions import read_partition
from emberfit.dataset.plan import SEGMENT, Plan, in_segments
from emberfit.errors import DataError
from emberfit.execution.executor import Executor
from emberfit.features.dataset import Dataset
from emberfit.features.encode import Encoder, count_categories
from emberfit.features.target import Bounds, Target
from emberfit.features.transform import Features
from emberfit.ingest.cells.spelling import spelling_key
from emberfit.models.objectives import OBJECTIVES
from emberfit.spec.families import FAMILIES, Loss
from emberfit.spec.regression import RegressionSpec

SAMPLE = 100_000
SKEWED_AMOUNTS, SKEWED_COUNTS = 1, 0.3
"""The skewness past which errors grow with the target."""
MANY_ZEROS = 0.2
_SPELLINGS = 100
"""More distinct texts than two classes could have."""


@dataclass(frozen=True)
class TargetFinder:
    executor: Executor
    spec: RegressionSpec
    profile: Profile
    partitions: list[str]
    plan: Plan

    def find(self) -> tuple[Target, str]:
        """The target, and why it has its loss."""
        data, asked = self.spec.data, self.spec.train.loss
        plain = Target(column=self.spec.target, weight=data.weight, exposure=data.exposure)
        if data.life:
            target = plain.model_copy(update={"bounds": Bounds(low=0, high=data.life.cap)})
            return self._with_loss(target, "squared", "", 0, np.inf)
        plain = plain.model_copy(update={"scale": self.profile.scale})
        labels = None if self.profile.type in ("text", "boolean") else self._sample(plain)
        may_be_binary = asked == "binary" or (asked == "auto" and not data.exposure)
        if labels is None or (may_be_binary and self._has_two_values(labels)):
            classes = self._classes()
            changes = {"classes": classes, "scale": 1, "bounds": Bounds(low=0, high=1)}
            why = f"{plain.column} has two values: a prediction is the chance of {classes[1]!r}"
            return self._with_loss(plain.model_copy(update=changes), "binary", why, 0, 1)
        if asked == "binary":
            raise self._not_two_classes([])
        target = plain.model_copy(update={"bounds": self._bounds(labels)})
        return self._with_loss(target, *self._loss_for(labels), *self.profile.range or (0, 0))

    def _with_loss(
        self, target: Target, found: Loss, why: str, low: float, high: float
    ) -> tuple[Target, str]:
        asked = self.spec.train.loss
        loss, why = (found, why) if asked == "auto" else (asked, "the spec asks for it")
        if not OBJECTIVES[loss].accepts(low, high):
            raise DataError(
                f"{self.spec.data.train}: the {loss} loss needs {OBJECTIVES[loss].labels}, but "
                f"the target {target.column!r} goes down to {low:g}. Correct it, or choose "
                "another train.loss."
            )
        return target.model_copy(update={"loss": loss}), why

    def _loss_for(self, labels: np.ndarray) -> tuple[Loss, str]:
        name, positive = self.spec.target, labels[labels > 0]
        are_whole = not (labels % 1).any() and positive.min(initial=np.inf) <= 2
        has_many_zeros = np.mean(labels == 0) > MANY_ZEROS
        if self.spec.data.exposure:
            loss: Loss = "tweedie" if has_many_zeros and not are_whole else "poisson"
            return loss, f"{name} has an exposure"
        can_fit = any(FAMILIES[family].is_learner for family in self.spec.train.chosen())
        if not (can_fit and (self.profile.min or 0) >= 0 and labels.std()):
            return "squared", ""
        skewness = np.mean(((labels - labels.mean()) / labels.std()) ** 3)
        if are_whole and skewness > SKEWED_COUNTS:
            return "poisson", f"{name} holds counts"
        if skewness > SKEWED_AMOUNTS and has_many_zeros:
            return "tweedie", f"{name} holds amounts, many of them 0"
        if skewness > SKEWED_AMOUNTS:
            return "poisson", f"{name} holds skewed amounts"
        return "squared", ""

    def _bounds(self, labels: np.ndarray) -> Bounds:
        if labels.min() < 0:
            return Bounds()
        are_shares = 0.9 <= labels.max() <= 1 == self.profile.scale and not self.spec.data.exposure
        return Bounds(low=0, high=1 if are_shares else None)

    def _sample(self, target: Target) -> np.ndarray:
        """Outside the test set."""
        nothing = Encoder(numeric=[], categories={}, dates={}, time=None, aged=False)
        data = Dataset(self.partitions, self.plan, target, Features(encoder=nothing, names=[]))
        segments = self.plan.segments("train", "validation")
        return data.sample(self.executor, segments, SAMPLE, lambda b: b.truth.actual[:, None])[:, 0]

    def _has_two_values(self, labels: np.ndarray) -> bool:
        ends = np.divide(self.profile.range or (), self.profile.scale)
        return self.profile.distinct in (None, 2) and bool(np.isin(labels, ends).all())

    def _classes(self) -> list[str]:
        """The positive one is true, or 1, or else the later in sort order."""
        name, segments = self.spec.target, list(self.plan.counts)

        if (self.profile.distinct or 0) > _SPELLINGS:
            raise self._not_two_classes([])

        def count(partition: str) -> Iterator[Counter[str]]:
            table = read_partition(partition, [name, SEGMENT])
            yield count_categories(table[name].filter(in_segments(table, segments)))

        counts = self.executor.reduce(count, add, self.partitions)
        usual = {spelling_key(value): value for value, _ in reversed(counts.most_common())}
        if len(usual) != 2:
            raise self._not_two_classes(sorted(usual.values()))
        order = sorted(usual, key=lambda key: (key in (1, "true"), isinstance(key, str), key))
        return [usual[key] for key in order]

    def _not_two_classes(self, found: list[str]) -> DataError:
        opening = f"{self.spec.data.train}: the target {self.spec.target!r}"
        if len(found) == 1:
            return DataError(f"{opening} is always {found[0]!r}, so there is nothing to learn.")
        listed = f" ({', '.join(map(repr, found[:8]))})" if found else ""
        return DataError(
            f"{opening} has more than two classes{listed}. emberfit predicts a number, or the "
            "chance of one of two classes. Add a column that says whether a row is of the class "
            "that matters, and make that the target."
        )
