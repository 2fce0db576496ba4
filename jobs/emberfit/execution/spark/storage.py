"""Run folders as Spark sees them: their paths, and whether a cluster shares them with us."""

from operator import or_

from pyspark.sql import DataFrame, SparkSession
from upath import UPath

from emberfit.errors import EngineError, UserError
from emberfit.execution.executor import Executor
from emberfit.storage.files import as_path
from emberfit.storage.objects import ObjectPath
from emberfit.workspace import GLOB

_ADVICE = (
    "Set EMBERFIT_RUNS to a folder that is mounted at the same path on every machine, or to a URI "
    "that they can all read and write, such as s3://BUCKET/runs."
)


def spark_path(path: UPath) -> str:
    """With its scheme, since a cluster takes a bare path to be on its default file system."""
    if path.protocol == "s3":
        return f"s3a://{path.path}"
    return str(path) if path.protocol else f"file://{path}"


def read_parquet(spark: SparkSession, *paths: UPath) -> DataFrame:
    """Read exactly these paths: Spark takes what it reads, but not what it writes, as a glob."""
    return spark.read.parquet(*(GLOB.sub(r"\\\g<0>", spark_path(p)) for p in paths))


def require_shared(executor: Executor, spark: SparkSession, scratch: UPath) -> None:
    """Pass a file each way: from Python workers, and from Spark's own writer."""
    scratch.mkdir(parents=True)
    (scratch / "driver").write_bytes(b"seen")
    places = [str(scratch)] * 64  # enough for a task on each core of a small cluster
    try:
        faults: set[str] = executor.reduce(lambda place: [_visit(place)], or_, places)
    except Exception as error:
        if "ModuleNotFoundError" not in str(error):
            raise
        missing = str(error).rpartition("ModuleNotFoundError")[2].splitlines()[0].strip(": ")
        raise UserError(
            f"Spark's executors lack a library ({missing}). Install it there."
        ) from None
    if faults:
        raise UserError(f"Spark's executors cannot use {scratch.parent}: {min(faults)}. {_ADVICE}")
    if not isinstance(scratch, ObjectPath):  # which Python alone reads and writes
        _require_sparks_writes(spark, scratch)


def _require_sparks_writes(spark: SparkSession, scratch: UPath) -> None:
    try:
        spark.range(1).write.parquet(spark_path(scratch / "spark"))
    except Exception as error:  # which may also be a passing fault of the cluster
        cause = str(error).partition("\n")[0]
        raise EngineError(f"Spark cannot write to {scratch.parent}: {cause} {_ADVICE}") from None
    scratch.fs.invalidate_cache()
    if not any(scratch.glob("spark/*.parquet")):
        raise UserError(f"What Spark writes to {scratch.parent} is not seen here. {_ADVICE}")


def _visit(place: str) -> set[str]:
    """What goes wrong when an executor reads and writes there."""
    try:
        (as_path(place) / "driver").read_bytes()
        (as_path(place) / "executor").write_bytes(b"seen")
    except FileNotFoundError:
        return {"they do not see its files"}
    except OSError as error:
        return {error.strerror or str(error)}
    return set()
