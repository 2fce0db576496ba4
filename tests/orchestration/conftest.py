import pytest
from tests.projects import make_project, spec_file

from emberfit.spec.load import load_spec
from emberfit.stages.runner import result, run_pipeline
from emberfit.workspace import Workspace


@pytest.fixture(scope="session")
def local_result(tmp_path_factory, spark):
    """What a spec of the small project gives in one process, with no Airflow and no Connect."""
    project, results = make_project(tmp_path_factory.mktemp("local")), {}

    def run(name):
        if name not in results:
            spec = load_spec(spec_file(project, name))
            results[name] = result(run_pipeline(Workspace.locate(project / "home"), spec))
        return results[name]

    return run
