import pandas as pd
import pytest
from tests.ingest.ingesting import taken_in, write

from emberfit.stages.explore import Inspection


@pytest.fixture
def read(tmp_path):
    """The columns of a file of which no row is set aside."""

    def columns(content, name="rows", **data):
        location = write(tmp_path / name, content) if content else str(tmp_path / name)
        table = taken_in(Inspection(data={"train": location, **data}), tmp_path)
        assert pd.read_parquet(tmp_path / "out/rejected").empty
        return table.to_pydict()

    return columns
