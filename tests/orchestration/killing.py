"""Runs a spec again and again, with SIGKILL one task later each time, and prints what was seen.

Each attempt is a fork, so that the libraries are imported once.
"""

import json
import os
import signal
import sys
from importlib import import_module

from emberfit.runs.run import Run
from emberfit.spec.load import load_spec
from emberfit.stages.order import stage_of, tasks
from emberfit.stages.runner import run_pipeline
from emberfit.workspace import Workspace

publish = Run.publish


def die_in(victim):
    """The task writes all of its files first: that is when the most could be left behind."""

    def publish_or_die(run, task, work):
        def fatal(out):
            work(out)
            os.kill(os.getpid(), signal.SIGKILL)

        publish(run, task, fatal if task == victim else work)

    Run.publish = publish_or_die


if __name__ == "__main__":
    workspace, spec = Workspace.locate(), load_spec(sys.argv[1])
    for module in ("great_expectations", "mlflow", "pyspark.ml", "matplotlib.figure"):
        import_module(module)
    seen = {}
    for task in tasks(spec):
        import_module(f"emberfit.stages.{stage_of(task)[0]}")
        if not os.fork():
            die_in(task)
            run_pipeline(workspace, spec)
            os._exit(0)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == -signal.SIGKILL
        [folder] = (workspace.home / "runs" / spec.name).iterdir()
        shown = (path for path in folder.iterdir() if path.is_dir() and path.name[0] != "_")
        seen[task] = {path.name: (path / "manifest.json").stat().st_mtime_ns for path in shown}
    print(json.dumps(seen))
