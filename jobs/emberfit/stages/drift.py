"""drift: how far each of the model's columns has moved from training. It never stops a run."""

from upath import UPath

from emberfit.dataset.columns import PROBLEM
from emberfit.kernels.change import Change
from emberfit.report.wording import distribution_change
from emberfit.results.scoring import PLOTTED, DriftResult, FeatureDrift, ScoreResult
from emberfit.runs.run import Run
from emberfit.scoring.changes import changed
from emberfit.scoring.distributions import Distribution, distance, summarise
from emberfit.scoring.fleet import SCORED_ROWS
from emberfit.scoring.signature import Signature
from emberfit.spec.scoring import ScoringSpec

EXAMPLES = 10


def run(run: Run, out: UPath) -> DriftResult:
    spec, score = run.spec_as(ScoringSpec), run.read(ScoreResult)
    signature, rows = Signature.load(run.folder / "score"), score.rows - score.unscored
    training, executor = signature.distributions, run.executor
    is_fleet = (run.folder / "score" / SCORED_ROWS).exists()
    inputs = run.partitions("score", SCORED_ROWS) if is_fleet else run.partitions("ingest", "train")
    types = {name: signature.types[name] for name in training}
    now = summarise(executor, inputs, types, rows, signature.limits, PROBLEM, training)
    outputs = run.partitions("score", "predictions")
    predicted = summarise(executor, outputs, {"prediction": "number"}, rows, unless="problem")

    threshold = spec.drift_threshold
    moves = changed(training, now, threshold, score.units)
    drift = [_drift(name, training[name], now[name], threshold, moves.get(name)) for name in now]
    drift.sort(key=lambda found: (-found.drifted, -found.distance))
    names = [found.feature for found in drift if found.drifted]
    listed = ", ".join(names[:EXAMPLES]) + ", …" * (len(names) > EXAMPLES)
    how = [f"  {found.feature}: {found.change}" for found in drift if found.change]
    return DriftResult(
        drift=drift,
        training=_abridged(training, drift),
        now=_abridged(now, drift),
        predictions=predicted.get("prediction"),
        headline=[f"Drifted from training: {listed}", *how[:EXAMPLES]] if names else [],
    )


def _drift(
    name: str, training: Distribution, now: Distribution, threshold: float, change: Change | None
) -> FeatureDrift:
    """The distance also covers categories and empty cells, which have no quantiles."""
    far, chance = distance(training, now)
    drifted = bool(change) or far > max(threshold, chance)
    how = distribution_change(change) if change else None
    return FeatureDrift(feature=name, distance=far, chance=chance, drifted=drifted, change=how)


def _abridged(found: dict[str, Distribution], drift: list[FeatureDrift]) -> dict[str, Distribution]:
    """Whole for the features that the report plots. Of the others it shows only the median."""
    whole = {own.feature: found[own.feature] for own in drift[:PLOTTED]}
    return {own.feature: found[own.feature].median_only() for own in drift[PLOTTED:]} | whole
