"""Each stage of a ridge search on a warm engine with 2 GB, against its usual MLlib task."""

import shutil

from tests.benchmarks import inputs, usual
from tests.benchmarks.harness import FOLDER, Cost, Row, measure, scan, warm_spark, workspace

from emberfit.runs.files import remove
from emberfit.spec.load import parse_spec
from emberfit.stages.order import tasks
from emberfit.stages.runner import run_task
from emberfit.stages.start import start_run

INPUTS = inputs.SHAPES | {"a tenth of long": (5_000_000, 8)}


def rows():
    list(stages("warm-up", inputs.table(*INPUTS["small"])))
    for name, shape in INPUTS.items():
        yield from stages(name, inputs.table(*shape))


def stages(name, source):
    spark = warm_spark()
    spec = {
        "name": "stages",
        "data": {"train": str(source), "target": "y", "unit": "unit" if "units" in name else None},
        "split": {"folds": 0},
        "train": {"families": {"ridge": usual.GRIDS["ridge"]}},
    }
    run, bare = start_run(workspace(), parse_spec(spec)), scan(spark, source)
    ours = {task: measure(lambda task=task: run_task(run, task), 1) for task in tasks(run.spec)}
    remove(run.folder)
    folder = FOLDER / "usual"
    peers = {
        task: measure(lambda work=work: work(spark, str(source), str(folder)))
        for task, work in usual.tasks("ridge").items()
    }
    shutil.rmtree(folder, ignore_errors=True)
    ours["train_ridge"] += ours.pop("refit")
    for task, cost in ours.items():
        peer = {"MLlib": peers[task]} if task in peers else {}
        yield Row(f"{name}: {task.replace('train_ridge', 'train, refit')}", cost, peer, bare)
    our_total, their_total = (sum(costs.values(), Cost(0)) for costs in (ours, peers))
    yield Row(f"**{name}: all**", our_total, {"MLlib": their_total}, bare)
