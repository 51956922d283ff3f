"""A private PostgreSQL server, with a new database for each test."""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest


class Postgres:
    def __init__(self, directory):
        self.directory = directory
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
        self.pg_ctl = debian[-1] if debian else shutil.which("pg_ctl")
        assert self.pg_ctl, "PostgreSQL is not installed; script/test installs it"

    def control(self, *arguments):
        user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        if user:
            shutil.chown(self.directory, user)
        command = [self.pg_ctl, "-s", "-D", self.directory / "data", *arguments]
        subprocess.run(command, check=True, user=user, cwd="/", stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-k {self.directory} -c listen_addresses= -c fsync=off"
        self.control("start", "-w", "-o", options, "-l", self.directory / "log")

    def stop(self):
        self.control("stop", "-m", "immediate")

    def new_database(self):
        import psycopg

        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(host=str(self.directory), user="postgres", autocommit=True) as db:
            db.execute(f"CREATE DATABASE {name}")
        return f"postgresql://postgres@/{name}?host={self.directory}"


@contextmanager
def running_postgres():
    with tempfile.TemporaryDirectory(prefix="pg") as directory:
        server = Postgres(Path(directory))
        server.control("initdb", "-o", "--no-sync -U postgres -A trust -E UTF8 --no-locale")
        server.start()
        try:
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server
