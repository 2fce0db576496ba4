"""Running the ingest stage on its own, and reading back what it wrote."""

from dataclasses import dataclass

import pyarrow.parquet as pq
from tests.regression import result_of
from upath import UPath

from emberfit.execution.local import LocalExecutor
from emberfit.ingest import reading
from emberfit.ingest.formats import lines, parquet
from emberfit.ingest.intake import ingest_sources
from emberfit.spec.load import parse_spec
from emberfit.spec.pipeline import Trigger
from emberfit.stages.runner import run_task
from emberfit.stages.start import start_run
from emberfit.workspace import Workspace


@dataclass
class Ingested:
    run: object

    @property
    def summary(self):
        found = result_of(self.run, "ingest")
        return found | {"rows": found["sources"]["train"]["rows"]}

    @property
    def types(self):
        return {column["name"]: column["type"] for column in self.summary["columns"]}

    def table(self, part="train"):
        return pq.read_table(str(self.run.folder / "ingest" / part))

    def column(self, name, part="train"):
        return self.table(part)[name].to_pylist()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(path)


def ingest(folder, content=None, trigger=None, spec=None, **data):
    """`content` becomes the file data.train. The target is `y` unless another is given."""
    if content is not None:
        data["train"] = write(folder / "rows.csv", content)
    values = {"name": "test", "data": {"target": "y"} | data} | (spec or {})
    run = start_run(Workspace.locate(folder / "home"), parse_spec(values), trigger or Trigger())
    run_task(run, "ingest")
    done = Ingested(run)
    for part, source in done.summary["sources"].items():
        rows = source["rows"]
        assert rows["read"] == rows["kept"] + rows["rejected"]
        assert rows["kept"] == len(done.table(part))
    return done


def taken_in(spec, folder):
    """The rows of data.train, for a spec that starts no run of its own."""
    ingest_sources(
        spec,
        Workspace.locate(folder),
        LocalExecutor(Workspace.locate(folder)),
        UPath(folder / "out"),
    )
    return pq.read_table(folder / "out/train")


def use_small_fragments(monkeypatch, size):
    """So that a small file is shared out among Spark's tasks, as a large one is."""
    for module in (lines, parquet, reading):
        monkeypatch.setattr(module, "FRAGMENT_BYTES", size)
    monkeypatch.setattr(reading, "_LEAST_WEIGHT", 1)
    monkeypatch.setattr(lines, "HEAD_BYTES", size)
    monkeypatch.setattr(reading, "HEAD_BYTES", size)
