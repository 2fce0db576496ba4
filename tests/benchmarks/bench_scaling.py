"""Each stage on ten times the rows, called from Python on a warm engine with a 2 GB heap."""

import os

from tests.benchmarks import inputs, usual
from tests.benchmarks.harness import FOLDER, measure, workspace

from emberfit.spec.load import parse_spec
from emberfit.stages.order import tasks
from emberfit.stages.runner import run_task
from emberfit.stages.start import start_run
from emberfit.storage.files import remove

HEADER = "| Stage | 5M rows | 50M rows | Ratio | Peak MB at 50M |\n| --- | --- | --- | --- | --- |"


def rows():
    count, columns = inputs.SHAPES["long"]
    _, short, long = (_costs(inputs.table(count // part, columns)) for part in (100, 10, 1))
    for stage, cost in long.items():
        before = short[stage].seconds
        figures = f"{before:.2f} s | {cost.seconds:.2f} s | {cost.seconds / before:.1f}×"
        yield f"| {stage} | {figures} | {cost.megabytes:,.0f} |"


def _costs(source):
    """Of every task of the four kinds of pipeline. The first of each name counts."""
    name, data, costs = f"scaling-{source.name}", {"train": str(source)}, {}
    search = {"split": {"folds": 0}, "train": {"families": {"ridge": usual.GRIDS["ridge"]}}}
    for values in (
        {"name": name, "data": data | {"target": "y"}, **search},
        {"kind": "scoring", "model": name, "out": str(FOLDER / "scored.parquet")},
        {"kind": "density", "columns": "y"},
        {"kind": "smooth", "x": "x0", "y": "y"},
    ):
        run = start_run(workspace(), parse_spec({"name": "scaling", "data": data} | values))
        for task in tasks(run.spec):
            os.sync()  # or a stage would pay for writing out what the one before left in the cache
            costs.setdefault(task, measure(lambda run=run, task=task: run_task(run, task)))
        remove(run.folder)
    costs["train_ridge"] += costs.pop("select")
    del costs["check"]  # it reads no rows, and takes under a millisecond
    return costs
