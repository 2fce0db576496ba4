"""Running the regression stages on tables that a test makes up."""

from pathlib import Path
from uuid import uuid4

import numpy as np
import pandas as pd
import pyarrow as pa

from emberfit.dataset.partitions import read_partition
from emberfit.dataset.plan import SEGMENT, Plan, Segment
from emberfit.features.frame import Frame
from emberfit.models.pipeline import Pipeline
from emberfit.models.wear import wear_curve
from emberfit.spec.load import parse_spec
from emberfit.stages.order import stage_of, tasks
from emberfit.stages.runner import read_result, run_task
from emberfit.stages.start import start_run

PIPELINES = Path(__file__).parents[1] / "include" / "pipelines"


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


def linear_rows(count=600, seed=0):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.normal(size=(count, 3)), columns=["a", "b", "c"])
    return rows.assign(y=3 * rows.a - 2 * rows.b + random.normal(size=count))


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
