"""Cold commands on this machine's cores, with no Java, against scripts for one machine."""

import os
import resource
import shutil
import subprocess
import sys

from tests.benchmarks import inputs, local_peers
from tests.benchmarks.bench_commands import commands
from tests.benchmarks.harness import FOLDER, Row, Trace, emberfit, measure, python, workspace

TRIES = 5
CAP_MB = 2000


def rows():
    os.environ["JAVA_HOME"] = "/none"
    for name in ("small", "wide", "units"):
        source = str(inputs.table(*inputs.SHAPES[name]))
        for work, arguments in commands(source, "local", by_unit=name == "units").items():
            pairs = [_pair(work, source, arguments) for _ in range(TRIES)]
            ours, script = map(min, zip(*pairs, strict=True))
            yield Row(f"{name}: `{work}`", ours, {"script": script})
    yield from _capped()


def _pair(work, source, arguments):
    """In turn, so that both meet the same noise. Each fit also makes a new registry."""
    if work == "fit":
        shutil.rmtree(workspace().home, ignore_errors=True)
    os.sync()
    ours = measure(lambda: emberfit(work, *arguments))
    return ours, measure(lambda: python(local_peers.__file__, work, source, FOLDER))


def _capped():
    """3.6 GB of rows, in a process that may allocate less."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (CAP_MB << 20,) * 2)

    def run(work, arguments):
        command = [sys.executable, "-m", "emberfit", work, *arguments, "--home", workspace().home]
        subprocess.run(command, preexec_fn=cap, check=True, capture_output=True)

    source = str(inputs.table(*inputs.SHAPES["long"]))
    for work, arguments in commands(source, "capped", by_unit=False).items():
        os.sync()
        yield Row(f"long, within {CAP_MB:,} MB: `{work}`", Trace.of(run, work, arguments).cost)
        shutil.rmtree(workspace().runs, ignore_errors=True)
