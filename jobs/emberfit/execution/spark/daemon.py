"""The daemon that forks a local Spark's Python workers: PySpark's own, with less to do per task."""

import gc
import sys
from importlib import import_module


def main() -> None:
    # Spark puts archives of the installed PySpark first on the path. They hold no bytecode, and
    # every task would read their indexes again.
    sys.path[:] = [entry for entry in sys.path if not entry.endswith((".zip", ".jar"))]
    sys.path_importer_cache.clear()
    daemon = import_module("pyspark.daemon")
    for library in ("pandas", "pyarrow.compute"):  # once here, not in every fork
        import_module(library)
    gc.freeze()  # workers collect garbage after each task; spare them these libraries' objects
    daemon.manager()


if __name__ == "__main__":
    main()
