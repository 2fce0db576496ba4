"""Fit the features on training rows."""

from collections.abc import Iterable

from upath import UPath

from emberfit.features.dataset import Dataset
from emberfit.features.fitting import Fitter
from emberfit.features.transform import Features
from emberfit.runs.folder import Run, Summary
from emberfit.spec.regression import RegressionSpec
from emberfit.tables.ingested import outlier_notes, profiles
from emberfit.tables.parts import list_parts
from emberfit.tables.plan import Plan

MAX_LISTED = 8


def run(run: Run, out: UPath) -> Summary:
    spec, split = run.spec_as(RegressionSpec), run.summary("split")
    fitter = _fitter(run, _plan(run))
    features = fitter.fit().features
    features.save(out / "features.json")
    left_out = split["left_out"] | fitter.left_out
    outliers = outlier_notes(run, features.encoder.numeric)
    return {
        "count": len(features.names),
        "steps": [step.step for step in features.steps],
        "left_out": left_out,
        "notes": [*outliers, *fitter.notes],
        "result": {"left_out": left_out},
        "headline": [*_unasked_omissions(spec, left_out, profiles(run)), *outliers[:MAX_LISTED]],
    }


def dataset(run: Run) -> Dataset:
    """What this stage published."""
    features = Features.load(run.folder / "features" / "features.json")
    target = run.spec_as(RegressionSpec).target
    return Dataset(_parts(run), _plan(run), target, features, _label_scale(run))


def fitted(run: Run, cells: list[int]) -> Dataset:
    """The features again, fitted on these cells, which may hold categories of their own."""
    return _fitter(run, _plan(run).training_on(cells)).fit()


def _fitter(run: Run, plan: Plan) -> Fitter:
    spec, columns = run.spec_as(RegressionSpec), profiles(run)
    inputs = {name: columns[name] for name in run.summary("split")["inputs"]}
    return Fitter(run.spark, spec, _parts(run), plan, inputs, _label_scale(run))


def _parts(run: Run) -> list[str]:
    return list_parts(run.folder / "split" / "rows")


def _plan(run: Run) -> Plan:
    return Plan(**run.summary("split")["plan"])


def _label_scale(run: Run) -> float:
    spec = run.spec_as(RegressionSpec)
    return 1 if spec.data.life else profiles(run)[spec.target].scale


def _unasked_omissions(
    spec: RegressionSpec, left_out: dict[str, str], columns: Iterable[str]
) -> list[str]:
    named = [f"{n} ({left_out[n]})" for n in columns if n in left_out and spec.features.offers(n)]
    more = f" and {len(named) - MAX_LISTED} more" if len(named) > MAX_LISTED else ""
    return [f"Left out: {', '.join(named[:MAX_LISTED])}{more}"] if named else []
