"""A real PostgreSQL server on loopback. Import the fixture `postgres` where it is needed."""

import os
import pwd
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest


@dataclass(frozen=True)
class Postgres:
    programs: Path
    port: int
    password: str
    user: str = "emberfit"
    host: str = "127.0.0.1"

    def jdbc_url(self, database="postgres"):
        return f"jdbc:postgresql://{self.host}:{self.port}/{database}"

    def url(self, database="postgres", scheme="postgresql"):
        return f"{scheme}://{self.user}:{self.password}@{self.host}:{self.port}/{database}"

    def sql(self, statements, database="postgres"):
        """Run the statements and return what they print."""
        command = [self.programs / "psql", "-XAtq", "-v", "ON_ERROR_STOP=1", self.url(database)]
        done = subprocess.run(command, input=statements, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@contextmanager
def running_postgres():
    programs = _programs()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        server = Postgres(programs, probe.getsockname()[1], secrets.token_hex(12))
    # PostgreSQL refuses to run as root, and no other user may enter pytest's folders.
    owner = pwd.getpwnam("postgres").pw_uid if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="emberfit-postgres-") as folder:

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, user=owner, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(server.password)
        if owner:
            shutil.chown(folder, owner)
        login = ("-U", server.user, "--pwfile=password", "--auth=scram-sha-256")
        run("initdb", *login, "--no-sync", "--encoding=UTF8", "--locale=C")
        options = f"-h {server.host} -p {server.port} -k '' -c fsync=off"
        run("pg_ctl", "start", "--wait", "-l", "log", "-o", options)
        try:
            yield server
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


def _programs():
    on_path = [Path(path).resolve() for path in [shutil.which("initdb")] if path]
    found = [*on_path, *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)]
    if not found:
        pytest.skip("PostgreSQL's server is not installed")
    return found[0].parent
