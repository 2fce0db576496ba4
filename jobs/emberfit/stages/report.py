"""report: the run as one page, drawn from the other stages' results."""

from importlib import import_module

from upath import UPath

from emberfit.registry.models import ModelRegistry
from emberfit.report.page import Page
from emberfit.runs.run import Run
from emberfit.spec.kernels import KernelSpec
from emberfit.spec.regression import RegressionSpec
from emberfit.storage.files import write_whole
from emberfit.storage.result import StageResult
from emberfit.validation.checks import Check, ValidateResult


def applies(run: Run) -> bool:
    if not isinstance(run.spec, KernelSpec):
        import_module("matplotlib.figure")  # while Spark or MLflow starts
    return True


def run(run: Run, out: UPath) -> StageResult:
    page = page_of(run, run.read(ValidateResult).checks if run.finished("validate") else [])
    renderers = {"regression": _regression, "scoring": _scoring, "monitor": _monitor}
    render = renderers.get(run.spec.kind, _curves)
    write_whole(run.report, render(run, page).encode())
    return StageResult()


def page_of(run: Run, checks: list[Check]) -> Page:
    ingest = run.ingest if run.finished("ingest") else None
    return Page(run.folder.name, run.manifest, run.spec, ingest, checks)


def _regression(run: Run, page: Page) -> str:
    """It also goes to the version's record in MLflow."""
    from emberfit.report.regression import render
    from emberfit.results import regression as results

    spec, register = run.spec_as(RegressionSpec), run.read(results.RegisterResult)
    text = render(
        page,
        spec,
        run.read(results.RankResult),
        run.read(results.SelectResult),
        run.read(results.EvaluateResult),
        run.read(results.SplitResult),
        run.read(results.FeaturesResult),
        run.read(results.RefitResult),
        register,
    )
    if register.registry:
        registry = ModelRegistry(run.workspace, spec.registry.uri)
        if version := registry.find_version(spec.name, register.registry.version):
            registry.attach(version.record, "report.html", text)
    return text


def _scoring(run: Run, page: Page) -> str:
    from emberfit.report.scoring import render
    from emberfit.results.scoring import DriftResult, ScoreResult

    return render(page, run.read(ScoreResult), run.read(DriftResult))


def _monitor(run: Run, page: Page) -> str:
    from emberfit.report.monitor import render
    from emberfit.results.monitor import MonitorResult

    return render(page, run.read(MonitorResult))


def _curves(run: Run, page: Page) -> str:
    from emberfit.kernels.curve import CurvesResult
    from emberfit.report.curves import render

    spec = run.spec_as(KernelSpec)
    return render(page, spec, run.read(CurvesResult, spec.kind), run.folder / spec.kind)
