"""`make bench [ONLY="linear kernels"]`: each `bench_<name>.py` yields rows from `rows()`."""

import subprocess
import sys
from importlib import import_module
from pathlib import Path

from tests.benchmarks.harness import Row, log_jobs

match sys.argv[1:]:
    case [name]:
        log_jobs()
        benchmark = import_module(f"tests.benchmarks.bench_{name}")
        print(f"\n## {name}\n\n{getattr(benchmark, 'HEADER', Row.HEADER)}", flush=True)
        for row in benchmark.rows():
            print(row, flush=True)
    case names:  # a process each, so that none inherits another's JVM or memory
        found = sorted(Path(__file__).parent.glob("bench_*.py"))
        for name in names or [path.stem.removeprefix("bench_") for path in found]:
            subprocess.run([sys.executable, "-m", "tests.benchmarks", name], check=True)
