"""Fit the features on training rows."""

from upath import UPath

from emberfit.features.dataset import Dataset
from emberfit.features.fitting import Fitter
from emberfit.features.transform import Features
from emberfit.runs.folder import Run, Summary
from emberfit.spec.regression import RegressionSpec
from emberfit.tables.ingested import profiles
from emberfit.tables.parts import list_parts
from emberfit.tables.plan import Plan


def run(run: Run, out: UPath) -> Summary:
    spec, split, columns = run.spec_as(RegressionSpec), run.summary("split"), profiles(run)
    inputs = {name: columns[name] for name in split["inputs"]}
    fitter = Fitter(run.spark, spec, *_rows(run), inputs)
    features = fitter.fit().features
    features.save(out / "features.json")
    left_out = split["left_out"] | fitter.left_out
    return {
        "count": len(features.names),
        "steps": [step.step for step in features.steps],
        "left_out": left_out,
        "notes": fitter.notes,
        "result": {"left_out": left_out},
        "headline": _unasked_omissions(spec, left_out),
    }


def dataset(run: Run) -> Dataset:
    """What this stage published."""
    features = Features.load(run.folder / "features" / "features.json")
    return Dataset(*_rows(run), run.spec_as(RegressionSpec).target, features)


def _rows(run: Run) -> tuple[list[str], Plan]:
    return list_parts(run.folder / "split" / "rows"), Plan(**run.summary("split")["plan"])


def _unasked_omissions(spec: RegressionSpec, left_out: dict[str, str]) -> list[str]:
    named = [f"{name} ({why})" for name, why in left_out.items() if spec.features.offers(name)]
    more = f" and {len(named) - 8} more" if len(named) > 8 else ""
    return [f"Left out: {', '.join(named[:8])}{more}"] if named else []
