"""Sail runs the same estimator code as Spark, so it must pass the same tests."""

import os
import subprocess
import sys


def test_sums_are_exact_on_sail(request):
    # In a process of its own, since PySpark speaks to one kind of engine at a time.
    command = [sys.executable, "-m", "pytest", "-q", "tests/kernels/test_summing.py"]
    done = subprocess.run(
        [*command, "-k", "epanechnikov or uniform or gaussian-even", "-p", "no:cacheprovider"],
        cwd=request.config.rootpath,
        env=os.environ | {"EMBERFIT_SPARK": "sail"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-3000:]
