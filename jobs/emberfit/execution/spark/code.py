"""The package's own code, as executors that lack it receive it."""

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
    path = Path(folder) / f"emberfit-{digest()}.zip"
    with zipfile.ZipFile(path, "w") as bundle:
        for name, source in _sources().items():
            bundle.writestr(zipfile.ZipInfo(name), source)
    return path


@cache
def _sources() -> dict[str, bytes]:
    files = sorted(PACKAGE.rglob("*.py"))
    return {file.relative_to(PACKAGE.parent).as_posix(): file.read_bytes() for file in files}
