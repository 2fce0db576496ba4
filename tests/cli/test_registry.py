from click.testing import CliRunner

from emberfit.cli import main
from emberfit.registry.gate import VersionTags
from emberfit.registry.models import ModelRegistry


def test_tables_show_thousands_and_leave_texts_as_they_are(workspace, tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("model"))
    registry = ModelRegistry(workspace)
    for code, rmse in (("007", 19_579.9), ("1e3", 0.5)):
        record = registry.record("houses", code, code, {"code": code}, {"test.rmse": rmse})
        registry.add_version(
            "houses", record, "gone", VersionTags("price", simulated=False), folder
        )

    def shown(*arguments):
        return CliRunner().invoke(main, [*arguments, "--home", str(workspace.home)]).output.split()

    assert "19,579.9" in shown("runs")
    assert {"19,579.9", "0.5", "007", "1e3"} <= set(shown("compare", "houses", "1", "2"))
