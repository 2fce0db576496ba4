"""report: the run as one page, drawn by the module that is named after the spec's kind."""

from importlib import import_module

from upath import UPath

from emberfit.runs.files import write_whole
from emberfit.runs.folder import Run, Summary


def run(run: Run, out: UPath) -> Summary:
    page = import_module(f"emberfit.report.{run.spec.kind}").render(run)
    write_whole(run.report, page.encode())
    return {}
