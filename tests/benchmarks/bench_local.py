"""Cold commands on this machine's cores, with no Java, against scripts for one machine."""

import json
import os
import resource
import shutil
import subprocess
import sys

from tests.benchmarks import inputs, local_peers
from tests.benchmarks.bench_commands import OUT, commands
from tests.benchmarks.harness import FOLDER, Row, Trace, emberfit, measure, python, workspace

TRIES = 3
CAP_MB = 2000
LIGHTGBM_SCRIPT = """
import sys
import lightgbm
import pandas as pd

x = pd.read_parquet(sys.argv[1])
y, valid, test = x.pop("y"), len(x) * 8 // 10, len(x) * 9 // 10
settings = {"num_leaves": 48, "learning_rate": 0.06, "feature_fraction": 0.6, "verbosity": -1}
sets = [lightgbm.Dataset(x[rows], y[rows]) for rows in (slice(valid), slice(valid, test))]
stopping = settings | {"early_stopping_round": 50}
rounds = lightgbm.train(stopping, sets[0], 1000, sets[1:]).best_iteration
tested = lightgbm.train(settings, lightgbm.Dataset(x[:test], y[:test]), rounds)
lightgbm.train(settings, lightgbm.Dataset(x, y), rounds)
print(((tested.predict(x[test:]) - y[test:]) ** 2).mean() ** 0.5)
"""


def rows():
    os.environ["JAVA_HOME"] = "/none"
    for name in ("small", "wide", "units"):
        source = str(inputs.table(*inputs.SHAPES[name]))
        for work, arguments in commands(source, "local", by_unit=name == "units").items():
            pairs = [_pair(work, source, arguments) for _ in range(TRIES)]
            ours, script = map(min, zip(*pairs, strict=True))
            yield Row(f"{name}: `{work}`", ours, {"script": script})
    yield from _default_families()
    yield from _capped()


def _pair(work, source, arguments):
    """In turn, so that both meet the same noise. Each fit also makes a new registry."""
    if work == "fit":
        shutil.rmtree(workspace().home, ignore_errors=True)
    os.sync()
    ours = measure(lambda: emberfit(work, *arguments))
    return ours, measure(lambda: python(local_peers.__file__, work, source, FOLDER))


def _default_families():
    """The script also makes three fits: to find the rounds, to test, and on every row."""
    source = str(inputs.table(1_000_000, 30))
    ours = Trace.of(emberfit, "fit", source, "--target=y", "--name=large")
    script = Trace.of(python, "-c", LIGHTGBM_SCRIPT, source)
    ratio = json.loads(ours.value)["metrics"]["test"]["rmse"] / float(script.value)
    name = f"1,000,000 × 30: default `fit`, at {ratio:.3f}× the script's RMSE"
    yield Row(name, ours.cost, {"LightGBM script": script.cost})
    yield Row("its `score`", measure(lambda: emberfit("score", "large", source, "--out", OUT)))


def _capped():
    """3.6 GB of rows, in a process that may allocate less."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (CAP_MB << 20,) * 2)

    def run(work, arguments):
        command = [sys.executable, "-m", "emberfit", work, *arguments, "--home", workspace().home]
        # Arrow's own allocator reserves a gigabyte that it does not use, but that a cap counts.
        plain = os.environ | {"ARROW_DEFAULT_MEMORY_POOL": "system"}
        subprocess.run(command, preexec_fn=cap, env=plain, check=True, capture_output=True)

    source = str(inputs.table(*inputs.SHAPES["long"]))
    for work, arguments in commands(source, "capped", by_unit=False).items():
        os.sync()
        yield Row(f"long, within {CAP_MB:,} MB: `{work}`", Trace.of(run, work, arguments).cost)
        shutil.rmtree(workspace().runs, ignore_errors=True)
