"""Each command and each of its stages as whole processes: CLI and DAG, cold and warm.

The peers are cold scripts, so their ratios are to the cold CLI.
"""

import json
import os
import shutil
from contextlib import nullcontext
from pathlib import Path

import yaml
from tests.benchmarks import inputs, local_peers, usual
from tests.benchmarks.harness import (
    FOLDER,
    Cost,
    Row,
    Trace,
    emberfit,
    measure,
    python,
    warm_engine,
)

WORKS = ("inspect", "rank", "fit", "score", "density", "smooth")
WAYS = ("CLI, cold", "CLI, warm", "DAG, cold", "DAG, warm")
HEADER = (
    f"| Work | {' | '.join(WAYS)} | Cold peers (their time ÷ cold CLI) | Warm CLI ÷ bare scan "
    f"| Spark jobs, CLI / DAG | Peak MB, cold CLI |\n{'| --- ' * 9}|"
)
SCAN = """
import sys
from tests.benchmarks import harness
print(harness.scan(harness.warm_spark(), sys.argv[1]).seconds)
"""


def rows():
    yield f"| `--help` | {measure(lambda: python('-m', 'emberfit', '--help'), 5).seconds:.2f} s |"
    for name in os.environ.get("EMBERFIT_BENCH_INPUTS", " ".join(inputs.SHAPES)).split():
        yield from _rows_of(name, str(inputs.table(*inputs.SHAPES[name])))


def _rows_of(name, source):
    shutil.rmtree(FOLDER / "home", ignore_errors=True)
    heap = "8g" if name == "long" else "2g"  # there, MLlib's search fails with our 2 GB
    scan, peers, ours = float(python("-c", SCAN, source)), _peers(source, heap), {}
    for engine in ("cold", "warm"):
        with warm_engine() if engine == "warm" else nullcontext():
            if engine == "warm":  # the first run loads the JVM's code and starts its workers
                emberfit("fit", inputs.table(*inputs.SHAPES["small"]), "--target", "y")
            for way, work, arguments in _runs(source, engine, by_unit=name == "units"):
                for row, cost in _costs(work, arguments).items():
                    ours.setdefault(row, {})[f"{way}, {engine}"] = cost
    for row in sorted(ours, key=lambda row: WORKS.index(row.split()[0].strip("*"))):
        yield _line(f"{name}: {row}", ours[row], peers.get(row, {}), scan)


def _runs(source, engine, by_unit):
    """Every model gets a new name, so that each is the first of its line."""
    unit = {"unit": "unit"} if by_unit else {}
    curve = {"bandwidth": local_peers.BANDWIDTH, "grid": local_peers.POINTS}
    curve |= {"by": "unit"} if by_unit else {}
    search = {"split": {"folds": 0}, "train": {"families": {"ridge": usual.GRIDS["ridge"]}}}
    settings = [f"--set={key}={json.dumps(value)}" for key, value in search.items()]
    out = str(FOLDER / "scored.parquet")
    commands = {
        "inspect": [source],
        "rank": [source, "--target=y"],
        "fit": [source, "--target=y", f"--name={engine}", *_options(unit), *settings],
        "score": [engine, source, "--out", out],
        "density": [source, "--column=y", *_options(curve)],
        "smooth": [source, "--x=x0", "--y=y", *_options(curve)],
    }
    specs = {
        "fit": {"data": {"train": source, "target": "y", **unit}, **search},
        "score": {"kind": "scoring", "model": engine, "out": out},
        "density": {"kind": "density", "columns": "y", **curve},
        "smooth": {"kind": "smooth", "x": "x0", "y": "y", **curve},
    }
    for work, arguments in commands.items():
        yield "CLI", work, [work, *arguments]
    for work, spec in specs.items():
        path = FOLDER / f"{work}-{engine}.yaml"
        path.write_text(yaml.safe_dump({"data": {"train": source}} | spec))
        yield "DAG", work, ["run", path, "--airflow"]


def _options(values):
    return [f"--{key}={value}" for key, value in values.items()]


def _costs(work, arguments):
    """Of the whole command, then of each stage, which ended when it wrote its manifest."""
    trace = Trace.of(emberfit, *arguments)
    costs = {f"**{work}**": trace.cost}
    if folder := json.loads(trace.value).get("run_dir"):
        for path in sorted(Path(folder).glob("*/manifest.json"), key=os.path.getmtime):
            end, seconds = path.stat().st_mtime, json.loads(path.read_bytes())["seconds"]
            costs[f"{work} / {path.parent.name}"] = trace.between(end - seconds, end)
        shutil.rmtree(folder)
    if work == "fit":  # the peer's training task includes its refit
        costs["fit / train_ridge"] += costs.pop("fit / refit")
    return costs


def _peers(source, heap):
    folder, found = FOLDER / "usual", {}
    folder.mkdir(exist_ok=True)
    for work in WORKS:
        spark = Trace.of(python, "-m", "tests.benchmarks.spark_peers", heap, work, source, folder)
        local = Trace.of(python, local_peers.__file__, work, source, folder)
        found[f"**{work}**"] = {"Spark": spark.cost, "one machine": local.cost}
        for task, seconds in json.loads(spark.value or "{}").items():
            found[f"{work} / {task}"] = {"Spark": Cost(seconds)}
    shutil.rmtree(folder)
    return found


def _line(name, costs, peers, scan):
    cold, warm = (
        costs.get(f"CLI, {engine}") or costs[f"DAG, {engine}"] for engine in ("cold", "warm")
    )
    cells = [
        name,
        *(f"{costs[way].seconds:.2f} s" if way in costs else "" for way in WAYS),
        Row(name, cold, peers).ratios,
        f"{warm.seconds / scan:.1f}×",
        " / ".join(str(costs[way].jobs) if way in costs else "–" for way in WAYS[::2]),
        f"{cold.megabytes:,.0f}",
    ]
    return f"| {' | '.join(cells)} |"
