"""Each command and its stages on Spark, as whole processes: CLI and DAG, cold and warm.

The peer is a cold Spark script, so its ratio is to the cold CLI.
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
OUT = str(FOLDER / "scored.parquet")
WAYS = ("CLI, cold", "CLI, warm", "DAG, cold", "DAG, warm")
HEADER = (
    f"| Work | {' | '.join(WAYS)} | Spark script (its time ÷ cold CLI) | Warm CLI ÷ bare scan "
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
    peers = {} if name == "long" else _peers(source)  # there, MLlib's search fails with our heap
    scan, ours = float(python("-c", SCAN, source)), {}
    for engine in ("cold", "warm"):
        with warm_engine() if engine == "warm" else nullcontext():
            if engine == "warm":  # the first run loads the JVM's code and starts its workers
                emberfit("fit", inputs.table(*inputs.SHAPES["small"]), "--target=y", "--spark=auto")
            for way, work, arguments in _runs(source, engine, by_unit=name == "units"):
                for row, cost in _costs(work, arguments).items():
                    ours.setdefault(row, {})[f"{way}, {engine}"] = cost
    for row in sorted(ours, key=lambda row: WORKS.index(row.split()[0].strip("*"))):
        yield _line(f"{name}: {row}", ours[row], peers.get(row, {}), scan)


def _settings(by_unit):
    curve = {"bandwidth": local_peers.BANDWIDTH, "grid": local_peers.POINTS}
    search = {"split": {"folds": 0}, "train": {"families": {"ridge": usual.GRIDS["ridge"]}}}
    return ({"unit": "unit"}, curve | {"by": "unit"}, search) if by_unit else ({}, curve, search)


def commands(source, model, by_unit):
    unit, curve, search = _settings(by_unit)
    settings = [f"--set={key}={json.dumps(value)}" for key, value in search.items()]
    return {
        "inspect": [source],
        "rank": [source, "--target=y"],
        "fit": [source, "--target=y", f"--name={model}", *_options(unit), *settings],
        "score": [model, source, "--out", OUT],
        "density": [source, "--column=y", *_options(curve)],
        "smooth": [source, "--x=x0", "--y=y", *_options(curve)],
    }


def _runs(source, engine, by_unit):
    """Every model gets a new name, so that each is the first of its line."""
    unit, curve, search = _settings(by_unit)
    specs = {
        "fit": {"data": {"train": source, "target": "y", **unit}, **search},
        "score": {"kind": "scoring", "model": engine, "out": OUT},
        "density": {"kind": "density", "columns": "y", **curve},
        "smooth": {"kind": "smooth", "x": "x0", "y": "y", **curve},
    }
    for work, arguments in commands(source, engine, by_unit).items():
        yield "CLI", work, [work, *arguments, "--spark=auto"]
    for work, spec in specs.items():
        path = FOLDER / f"{work}-{engine}.yaml"
        path.write_text(yaml.safe_dump({"data": {"train": source}} | spec))
        yield "DAG", work, ["run", path, "--airflow"]


def _options(values):
    return [f"--{key}={value}" for key, value in values.items()]


def _costs(work, arguments):
    """Of the whole command, then of each stage, which ended when it wrote its manifest."""
    os.sync()
    trace = Trace.of(emberfit, *arguments)
    costs = {f"**{work}**": trace.cost}
    if folder := json.loads(trace.value).get("run_dir"):
        for path in sorted(Path(folder).glob("*/manifest.json"), key=os.path.getmtime):
            end, seconds = path.stat().st_mtime, json.loads(path.read_bytes())["seconds"]
            costs[f"{work} / {path.parent.name}"] = trace.between(end - seconds, end)
        shutil.rmtree(folder)
    if work == "fit":  # the peer's training task includes its refit
        costs["fit / train_ridge"] += costs.pop("fit / select")
    return costs


def _peers(source):
    folder, found = FOLDER / "usual", {}
    folder.mkdir(exist_ok=True)
    for work in WORKS:
        spark = Trace.of(python, "-m", "tests.benchmarks.spark_peers", "2g", work, source, folder)
        found[f"**{work}**"] = {"Spark": spark.cost}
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
