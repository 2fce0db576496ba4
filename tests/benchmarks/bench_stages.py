"""Each stage of a ridge search on a warm engine with 2 GB, against its usual MLlib task."""

import shutil

from tests.benchmarks import inputs, usual
from tests.benchmarks.harness import FOLDER, Cost, Row, measure, scan, warm_spark, workspace

from emberfit.runs.files import remove
from emberfit.spec.load import parse_spec
from emberfit.stages.order import tasks
from emberfit.stages.runner import run_task
from emberfit.stages.start import start_run

INPUTS = {
    "10,000 × 10": (10_000, 10),
    "20,000 × 1,000": (20_000, 1000),
    "10,000 units, 1M × 10": (1_000_000, 10, True),
    "5M × 8": (5_000_000, 8),
    "50M × 8": (50_000_000, 8),
}
TOO_SLOW_FOR_PEERS = {"50M × 8"}


def rows():
    list(stages("warm-up", inputs.table(10_000, 10)))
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
    ours = {
        task: measure(lambda task=task: run_task(run, task), 1, spark) for task in tasks(run.spec)
    }
    remove(run.folder)
    folder = FOLDER / "usual"
    peers = {
        task: measure(lambda work=work: work(spark, str(source), str(folder)))
        for task, work in usual.tasks("ridge").items()
        if name not in TOO_SLOW_FOR_PEERS
    }
    shutil.rmtree(folder, ignore_errors=True)
    ours["train_ridge"] = total([ours["train_ridge"], ours.pop("refit")])
    for task, cost in ours.items():
        peer = {"MLlib": peers[task]} if task in peers else {}
        yield Row(f"{name}: {task.replace('train_ridge', 'train, refit')}", cost, peer, bare)
    yield Row(
        f"**{name}: all**",
        total(ours.values()),
        {"MLlib": total(peers.values())} if peers else {},
        bare,
    )


def total(costs):
    seconds, jobs, memory = zip(
        *((c.seconds, c.jobs or 0, c.megabytes) for c in costs), strict=True
    )
    return Cost(sum(seconds), sum(jobs), max(memory))
