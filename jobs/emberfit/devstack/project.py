"""The files of a new project."""

import io
import tarfile
from base64 import urlsafe_b64encode
from pathlib import Path
from secrets import token_bytes, token_hex, token_urlsafe

from emberfit.errors import UserError
from emberfit.execution.spark.code import PACKAGE

STARTER = (
    PACKAGE.parents[1] if PACKAGE.parent.name == "jobs" else PACKAGE.with_name("emberfit_starter")
)
"""The wheel carries the repository's own files. An editable install reads them in place."""

_COPIED = ("dags", "include", "docker-compose.yaml", "constraints.txt")
_SOURCE_ARCHIVE = "include/docker/emberfit.tar.gz"


def write_project(folder: Path) -> tuple[list[str], list[str]]:
    """Write the files that are missing. Returns the names of those written and those kept."""
    files = _read(STARTER, *_COPIED) | {".gitignore": b".emberfit/\n.env\n__pycache__/\n"}
    files[".env"] = _secrets().encode()
    if folder.resolve() != STARTER:  # there, the image is built from the checkout itself
        files[_SOURCE_ARCHIVE] = _source_archive()
    kept = [name for name in files if (folder / name).exists()]
    written = [name for name in files if name not in kept]
    try:
        (folder / "data").mkdir(parents=True, exist_ok=True)  # or Docker would make it, as root
        for name in written:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).touch(0o600 if name == ".env" else 0o666)
            (folder / name).write_bytes(files[name])
    except OSError as error:
        raise UserError(f"Cannot write {error.filename or folder}: {error.strerror}.") from None
    return written, kept


def _read(root: Path, *names: str) -> dict[str, bytes]:
    paths = [path for name in names for path in [root / name, *sorted((root / name).rglob("*"))]]
    return {
        path.relative_to(root).as_posix(): path.read_bytes()
        for path in paths
        if path.is_file() and "__pycache__" not in path.parts
    }


def _secrets() -> str:
    return (
        "# Secrets of the compose stack, made by `emberfit init`. Never commit them.\n"
        f"AIRFLOW_ADMIN_PASSWORD={token_urlsafe(15)}\n"
        f"AIRFLOW_FERNET_KEY={urlsafe_b64encode(token_bytes(32)).decode()}\n"
        f"AIRFLOW_JWT_SECRET={token_hex(64)}\n"
        f"AIRFLOW_SECRET_KEY={token_hex(32)}\n"
        f"POSTGRES_PASSWORD={token_hex(16)}\n"
    )


def _source_archive() -> bytes:
    """This very emberfit, for the project's image to install, however it was installed here."""
    package = _read(PACKAGE.parent, PACKAGE.name)
    files = _read(STARTER, "pyproject.toml", "README.md", *_COPIED) | {
        f"jobs/{name}": content for name, content in package.items()
    }
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(f"emberfit/{name}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()
