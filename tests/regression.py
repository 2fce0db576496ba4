"""Running the regression stages on tables that a test makes up."""

from pathlib import Path
from uuid import uuid4

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from emberfit.dataset.partitions import read_partition
from emberfit.dataset.plan import SEGMENT, Plan, Segment
from emberfit.features.frame import Frame
from emberfit.features.target import Truth
from emberfit.models.pipeline import Pipeline
from emberfit.models.wear import wear_curve
from emberfit.spec.families import FAMILIES, PORTFOLIO
from emberfit.spec.load import parse_spec
from emberfit.stages.order import stage_of, tasks
from emberfit.stages.runner import read_result, run_task
from emberfit.stages.start import start_run

PIPELINES = Path(__file__).parents[1] / "include" / "pipelines"
NO_FOLDS = {"folds": 0}
QUICK_PORTFOLIO = {
    family: {"rounds": 20, "learning_rate": 0.3} if "rounds" in FAMILIES[family].axes else {}
    for family in PORTFOLIO
}
"""The default families, with few rounds."""


def also_with_the_default_families(*light):
    """Gives a test `families`, an option of `fit`: these, and with --slow the default ones."""
    named = pytest.param([f"--set=train.only=[{','.join(light)}]"], id="light")
    default = pytest.param([], id="default", marks=pytest.mark.slow)
    return pytest.mark.parametrize("families", [named, default])


def saved(workspace, rows, files=1):
    folder = workspace.home / "inputs" / uuid4().hex
    folder.mkdir(parents=True)
    for number in range(files):
        rows[number::files].to_parquet(folder / f"{number}.parquet", index=False)
    return str(folder)


def run_spec(workspace, spec, until="evaluate"):
    """Every task up to a stage, without validation."""
    run = start_run(workspace, spec)
    stages = [stage_of(task)[0] for task in tasks(spec)]
    for task in tasks(spec)[: len(stages) - stages[::-1].index(until)]:
        if task != "validate":
            run_task(run, task)
    return run


def run_rows(workspace, rows, until="evaluate", files=1, data=(), **sections):
    data = {"train": saved(workspace, rows, files), "target": "y", **dict(data)}
    values = {"name": "test", "data": data, "train": {"families": ["ridge"]}, **sections}
    return run_spec(workspace, parse_spec(values), until)


def fit_rows(workspace, rows, families, until="evaluate", loss="auto", **sections):
    """With these families, and one validation set in place of folds."""
    train = {"families": families, "loss": loss}
    return run_rows(workspace, rows, until, train=train, **{"split": NO_FOLDS} | sections)


def split_table(run):
    return pa.concat_tables(map(read_partition, run.partitions("split", "rows")))


def split_rows(run):
    """The split stage's rows, with their side, block and the block that knew their label."""
    rows = split_table(run).to_pandas()
    plan = Plan(**result_of(run, "split")["plan"])
    rows = rows[rows[SEGMENT] >= 0]
    segments = pd.DataFrame(map(Segment.of, rows[SEGMENT]), index=rows.index)
    return rows.join(segments).assign(subset=rows[SEGMENT].map(plan.subset))


def result_of(run, task):
    return read_result(run, task).model_dump(mode="json")


def pipeline_of(run):
    return Pipeline.load(run.folder / "select" / "model")


def metrics_of(run):
    return result_of(run, "evaluate")["metrics"]


def predictions_of(run):
    return pd.read_parquet(str(run.folder / "evaluate" / "predictions"))


def predicted(run, rows):
    """By the model that the run tested."""
    return pipeline_of(run).predict(pa.Table.from_pandas(rows)).to_pandas().set_index(rows.index)


def truth_of(actual, weight=None):
    ones = np.ones(len(actual))
    return Truth(actual, ones if weight is None else weight, ones)


def linear_rows(count=600, seed=0):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.normal(size=(count, 3)), columns=["a", "b", "c"])
    return rows.assign(y=3 * rows.a - 2 * rows.b + random.normal(size=count))


def claim_rows(count=1000, seed=0):
    """Counts over exposures, at the rate exp(a / 2)."""
    rows, random = linear_rows(count, seed), np.random.default_rng(seed + 1)
    years = random.uniform(0.2, 3, count)
    return rows.assign(years=years, y=random.poisson(years * np.exp(rows.a / 2)))


def class_rows(count=600, seed=0, classes=("kept", "lost")):
    """The log odds of the second class are 2a − 1."""
    rows = linear_rows(count, seed)
    is_second = np.random.default_rng(seed + 1).logistic(size=count) < 2 * rows.a - 1
    return rows.assign(y=np.where(is_second, classes[1], classes[0]))


def fleet_rows(units=40, seed=0, wears=True):
    """Units that run to failure, in two regimes, with three sensors."""
    random = np.random.default_rng(seed)
    lives = []
    for unit in range(units):
        cycle = np.arange(1, int(random.lognormal(4.2, 0.25)) + 1)
        wear = wear_curve(cycle / cycle[-1], 3.0, 1.5) * wears
        load = random.integers(2, size=len(cycle))
        sensors = {
            name: 100 * load + gain * wear + random.normal(random.normal(0, 0.1), 0.3, len(cycle))
            for name, gain in (("heat", 4), ("flow", -3), ("hum", 0))
        }
        lives.append(pd.DataFrame({"unit": unit, "cycle": cycle, "load": load * 1.5, **sensors}))
    return pd.concat(lives, ignore_index=True)


FLEET = {"unit": "unit", "time": "cycle", "life": {"all_failed": True, "cap": 40}}


def frame_of(values, lengths=None, age=None):
    position = np.concatenate([np.arange(length) for length in lengths or [len(values)]])
    names = [f"x{at}" for at in range(values.shape[1])]
    return Frame(names, values, position, position.astype(float) if age is None else age)
