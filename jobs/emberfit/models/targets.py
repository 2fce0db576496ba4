"""Recognising what kind of target a table has, and so the loss to learn it by."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from operator import add

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from emberfit.dataset.columns import Profile
from emberfit.dataset.partitions import read_partition
from emberfit.dataset.plan import SEGMENT, Plan, in_segments
from emberfit.errors import DataError
from emberfit.execution.executor import Executor
from emberfit.features.dataset import Dataset, T
from emberfit.features.encode import Encoder, count_categories
from emberfit.features.target import Bounds, Target
from emberfit.features.transform import Features
from emberfit.ingest.cells.spelling import spelling_key
from emberfit.models.lives import SurvivalFinder
from emberfit.models.objectives import OBJECTIVES
from emberfit.spec.families import Loss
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
    profiles: Mapping[str, Profile]
    partitions: list[str]
    plan: Plan
    from_train: list[int]
    """The segments whose rows come from data.train. Any other's come from data.test."""

    def find(self) -> tuple[Target, str]:
        """The target, and why it has its loss."""
        data = self.spec.data
        plain = self._plain
        if data.life:
            target = plain.model_copy(update={"bounds": Bounds(low=0, high=data.life.cap)})
            if data.life.cap or not self.spec.train.fits_any_loss:
                return self._with_loss(target, "squared", "", 0, np.inf)
            return self._with_loss(target, "poisson", "a longer life is less certain", 0, np.inf)
        if self._profile.type in ("text", "boolean") or self.spec.train.loss == "binary":
            return self._as_classes(plain)
        target = plain.model_copy(update={"scale": self._profile.scale})
        labels = self._sample(target)
        if self.spec.train.loss == "auto" and not data.exposure and self._has_two_values(labels):
            return self._as_classes(plain)
        low, high = self._range()
        target = target.model_copy(update={"bounds": self._bounds(labels)})
        return self._with_loss(target, *self._loss_for(labels, low), low, high)

    def survival(self, why: str, cutoffs: np.ndarray) -> tuple[Target, str, list[str]]:
        """As `find`, with notes."""
        finder = SurvivalFinder(self.executor, self.spec, self.partitions, self.plan, cutoffs)
        survival, notes = finder.find()
        bounds = Bounds(low=0, high=survival.periods.cap)
        own = {"loss": "survival", "survival": survival, "bounds": bounds}
        return self._plain.model_copy(update=own), why, notes

    @property
    def _plain(self) -> Target:
        data = self.spec.data
        return Target(
            column=self.spec.target,
            weight=data.weight,
            weight_scale=self.profiles[data.weight].scale if data.weight else 1,
            exposure=data.exposure,
        )

    @property
    def _profile(self) -> Profile:
        return self.profiles[self.spec.target]

    def _as_classes(self, plain: Target) -> tuple[Target, str]:
        classes = self._classes(self.from_train) if self._has_few_values() else []
        if len(classes) != 2:
            raise self._not_two_classes(classes)
        if plain.exposure:
            raise DataError(
                f"{self.spec.data.train}: data.exposure needs a target of counts or amounts, but "
                f"{plain.column!r} holds two classes. Without that key, it serves as a feature."
            )
        self._check_test_file(classes)
        target = plain.model_copy(update={"classes": classes, "bounds": Bounds(low=0, high=1)})
        why = f"{plain.column} has two values: a prediction is the chance of {classes[1]!r}"
        return self._with_loss(target, "binary", why, 0, 1)

    def _with_loss(
        self, target: Target, found: Loss, why: str, low: float, high: float
    ) -> tuple[Target, str]:
        data, asked = self.spec.data, self.spec.train.loss
        loss, why = (found, why) if asked == "auto" else (asked, "the spec asks for it")
        if not OBJECTIVES[loss].accepts(low, high):
            raise DataError(
                f"{' or '.join(filter(None, [data.train, data.test]))}: the {loss} loss needs "
                f"{OBJECTIVES[loss].labels}, but the target {target.column!r} goes down to "
                f"{low:g}. Correct it, or choose another train.loss."
            )
        return target.model_copy(update={"loss": loss}), why

    def _loss_for(self, labels: np.ndarray, low: float) -> tuple[Loss, str]:
        name, positive = self.spec.target, labels[labels > 0]
        are_whole = not (labels % 1).any() and positive.min(initial=np.inf) <= 2
        has_many_zeros = np.mean(labels == 0) > MANY_ZEROS
        if self.spec.data.exposure:
            loss: Loss = "tweedie" if has_many_zeros and not are_whole else "poisson"
            return loss, f"{name} has an exposure"
        if not (self.spec.train.fits_any_loss and low >= 0 and labels.std()):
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
        are_shares = 0.9 <= labels.max() <= 1 == self._profile.scale and not self.spec.data.exposure
        return Bounds(low=0, high=1 if are_shares else None)

    def _sample(self, target: Target) -> np.ndarray:
        """Outside the test set."""
        nothing = Encoder(numeric=[], categories={}, dates={}, time=None, aged=False)
        data = Dataset(self.partitions, self.plan, target, Features(encoder=nothing, names=[]))
        segments = self.plan.segments("train", "validation")
        return data.sample(self.executor, segments, SAMPLE, lambda b: b.truth.actual[:, None])[:, 0]

    def _range(self) -> tuple[float, float]:
        """Of the labels that get a loss: data.test's too, but none whose row has no weight."""
        found = self._reduce(
            list(self.plan.counts), lambda own: [*pc.min_max(own).as_py().values()]
        )
        return min(found), max(found)

    def _has_few_values(self) -> bool:
        """Few enough to count. The profile has no count of fractions, but a sample tells."""
        if self._profile.type == "number":
            return len(np.unique(self._sample(Target(column=self.spec.target)))) <= _SPELLINGS
        return (self._profile.distinct or 0) <= _SPELLINGS

    def _has_two_values(self, sample: np.ndarray) -> bool:
        """The sample may lack a rare value, so it can only rule that out."""
        return len(np.unique(sample)) <= 2 and len(self._classes(self.from_train)) == 2

    def _classes(self, segments: list[int]) -> list[str]:
        """Each in its usual spelling. The last is true, or 1, or else the last in sort order."""
        counts = self._reduce(segments, count_categories)
        usual = {spelling_key(value): value for value, _ in reversed(counts.most_common())}
        order = sorted(usual, key=lambda key: (key in (1, "true"), isinstance(key, str), key))
        return [usual[key] for key in order]

    def _reduce(self, segments: list[int], summarise: Callable[[pa.ChunkedArray], T]) -> T:
        """Adds up summaries of the target's cells."""
        name = self.spec.target

        def of_partition(partition: str) -> Iterator[T]:
            table = read_partition(partition, [name, SEGMENT])
            if len(cells := table[name].filter(in_segments(table, segments))):
                yield summarise(cells)

        return self.executor.reduce(of_partition, add, self.partitions)

    def _check_test_file(self, classes: list[str]) -> None:
        data, known = self.spec.data, set(map(spelling_key, classes))
        segments = [code for code in self.plan.counts if code not in self.from_train]
        found = self._classes(segments) if segments else []
        if others := [value for value in found if spelling_key(value) not in known]:
            raise DataError(
                f"{data.test}: the target {data.target!r} has the value {others[0]!r}, but in "
                f"{data.train} it is always {classes[0]!r} or {classes[1]!r}. Correct it or, if "
                "the target is a quantity, use --set train.loss=squared."
            )

    def _not_two_classes(self, found: list[str]) -> DataError:
        opening = f"{self.spec.data.train}: the target {self.spec.target!r}"
        if len(found) == 1:
            return DataError(f"{opening} is always {found[0]!r}, so there is nothing to learn.")
        listed = f" ({', '.join(map(repr, sorted(found)[:8]))})" if found else ""
        return DataError(
            f"{opening} has more than two classes{listed}. emberfit predicts a number, or the "
            "chance of one of two classes. Add a column that says whether a row is of the class "
            "that matters, and make that the target."
        )
