"""The package's own code, as Spark's executors and registered models receive it."""

import atexit
import hashlib
import shutil
import tempfile
import zipfile
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[2]


@cache
def digest() -> str:
    """Changes whenever the code does."""
    return hashlib.sha256(b"\0".join(_sources().values())).hexdigest()[:16]


@cache
def archive() -> Path:
    """The same bytes each time: Spark refuses a second, different file of the same name."""
    folder = tempfile.mkdtemp(prefix="emberfit-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return _write(Path(folder), _sources())


def write_fallback(folder: Path) -> Path:
    """As a namespace package, which yields to an installed emberfit later on `sys.path`."""
    sources = {"emberfit/": b""} | _sources()
    del sources["emberfit/__init__.py"]
    return _write(folder, sources)


def _write(folder: Path, sources: dict[str, bytes]) -> Path:
    path = folder / f"emberfit-{digest()}.zip"
    with zipfile.ZipFile(path, "w") as bundle:
        for name, source in sources.items():
            bundle.writestr(zipfile.ZipInfo(name), source, zipfile.ZIP_DEFLATED, compresslevel=1)
    return path


@cache
def _sources() -> dict[str, bytes]:
    files = sorted(PACKAGE.rglob("*.py"))
    return {file.relative_to(PACKAGE.parent).as_posix(): file.read_bytes() for file in files}
