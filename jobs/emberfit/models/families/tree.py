"""MLlib's decision tree. One deep tree for each maxBins serves every smaller maxDepth.

MLlib makes a pass and a shuffle for each level. Where the binned rows fit in one task, that task
grows the tree several times faster.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from emberfit.features.dataset import Dataset
from emberfit.features.selector import FeatureSelector
from emberfit.models.cross_validation import CrossValidation, Params, Trial
from emberfit.models.tree.growth import Binned, grow_tree, sample_size
from emberfit.models.tree.model import Tree, Trees


@dataclass(frozen=True)
class _Job:
    selector: FeatureSelector
    segments: list[int]
    bins: int
    depth: int


def fit(cv: CrossValidation, settings: Sequence[Params]) -> list[Trial]:
    deepest = {p["maxBins"]: p["maxDepth"] for p in sorted(settings, key=lambda p: p["maxDepth"])}
    jobs = [
        _Job(selector, fold.train, bins, depth)
        for selector, fold in zip(cv.selectors, cv.folds, strict=True)
        for bins, depth in deepest.items()
    ]
    if max(_megabytes(cv.data, job) for job in jobs) <= cv.spec.train.memory_mb:
        trees = cv.executor.map(partial(_grow_in_one_task, cv.data), jobs)
    else:
        trees = [_grow_with_mllib(cv, job) for job in jobs]
    note = "The tree family is judged with the rows' weights, but fitted without them."
    trials = [
        Trial(params, note=note if cv.data.target.is_weighted else None) for params in settings
    ]
    for (job, tree), trial in product(zip(jobs, trees, strict=True), trials):
        if job.bins == trial.params["maxBins"]:
            trial.models.append(Trees.of(job.selector, [tree], [1], trial.params["maxDepth"]))
    cv.score(trials)
    return trials


def _megabytes(data: Dataset, job: _Job) -> float:
    """Per feature: the codes, the sample and a histogram for each level. Per row: its indexes."""
    rows = data.plan.rows(job.segments)
    codes = rows * np.min_scalar_type(job.bins).itemsize
    doubles = 2 * sample_size(rows, job.bins) + 4 * job.bins * job.depth
    return (len(job.selector.names) * (codes + 8 * doubles) + 64 * rows) / 1e6


def _grow_in_one_task(data: Dataset, job: _Job) -> Tree:
    rows, select = data.plan.rows(job.segments), job.selector.apply
    share = sample_size(rows, job.bins) / rows
    sample = np.vstack([select(b.values[b.sampled(share)]) for b in data.batches(job.segments)])
    batches = ((select(batch.values), batch.label) for batch in data.batches(job.segments))
    return grow_tree(Binned.of(batches, rows, sample, job.bins), job.depth)


def _grow_with_mllib(cv: CrossValidation, job: _Job) -> Tree:
    from pyspark.ml.regression import DecisionTreeRegressor

    from emberfit.models.mllib import cached_rows, export_tree, fitted

    learner = DecisionTreeRegressor(maxDepth=job.depth, maxBins=job.bins, seed=cv.spec.seed)
    with cached_rows(cv, job.selector, job.segments) as rows, fitted(learner, rows) as model:
        return export_tree(model, cv.scratch)
