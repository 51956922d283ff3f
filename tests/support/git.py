"""Real repositories, built from dicts of files.

repo = make_repo({"app.py": "x = 1\\n"})       # on `main`; repo.head is its commit
second = repo.commit({"app.py": "x = 2\\n", "old.py": None, "run": Executable("...")})
mirror = await repo.mirror()                  # has fetched every branch; call again for more
"""

import itertools
import os
import subprocess
from pathlib import Path

import pytest

from nightcrew.repo.mirrors import Mirrors
from nightcrew.repo.remote import Remote

ENV = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_NAME": "maintainer" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "maintainer@example.com" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_DATE": "2024-01-01T00:00:00Z" for role in ("AUTHOR", "COMMITTER")},
}


class Executable(str):
    """The content of a file with mode 755."""


class Symlink(str):
    """The target of a link."""


class Repo:
    def __init__(self, path, mirrors, repository_id, files=None, branch="main"):
        self.path = Path(path)
        self.id = repository_id
        self.mirrors = mirrors
        self.remote = Remote(str(path))
        self.path.mkdir(parents=True, exist_ok=True)
        self.git("init", "--quiet", "--template=", f"--initial-branch={branch}")
        if files is not None:
            self.commit(files, "Start")

    def git(self, *args, stdin=None):
        return self.git_bytes(*args, stdin=stdin).decode().strip()

    def git_bytes(self, *args, stdin=None):
        done = subprocess.run(
            ["git", *args], cwd=self.path, env=ENV, input=stdin or b"", capture_output=True
        )
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    @property
    def head(self):
        return self.git("rev-parse", "HEAD")

    def tree(self, commit="HEAD"):
        return self.git("rev-parse", f"{commit}^{{tree}}")

    def write(self, files):
        """Text, bytes, `Executable` or `Symlink` by path. None deletes."""
        for name, content in files.items():
            file = self.path / name
            file.unlink(missing_ok=True)
            if content is None:
                continue
            file.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Symlink):
                file.symlink_to(content)
                continue
            file.write_bytes(content if isinstance(content, bytes) else content.encode())
            file.chmod(0o755 if isinstance(content, Executable) else 0o644)

    def commit(self, files, message="Change"):
        """Commit these files, ignored or not, on the current branch."""
        self.write(files)
        self.git("add", "--all", "--force")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.head

    async def mirror(self):
        mirror = await self.mirrors.get(self.id)
        await mirror.fetch(self.remote, ["HEAD", "refs/heads/*"])
        return mirror


def serve_git(root):
    """A page for `tests.support.gateway.Origin` that serves the repositories under `root`."""

    def page(handler):
        path, _, query = handler.path.partition("?")
        env = {
            **ENV,
            **{f"HTTP_{k.upper().replace('-', '_')}": v for k, v in handler.headers.items()},
            "CONTENT_TYPE": handler.headers.get("content-type", ""),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROJECT_ROOT": str(root),
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REMOTE_USER": "maintainer",
            "REQUEST_METHOD": handler.command,
        }
        command = ["git", "http-backend"]
        done = subprocess.run(command, env=env, input=handler.body, capture_output=True)
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().lower().splitlines())
        return int(headers.pop("status", "200")[:3]), headers, body

    return page


@pytest.fixture
def mirrors(tmp_path):
    return Mirrors(tmp_path / "mirrors")


@pytest.fixture
def make_repo(tmp_path, mirrors):
    numbers = itertools.count(1)

    def make(files=None, *, branch="main", repository_id=None):
        name = f"repo-{next(numbers)}"
        return Repo(tmp_path / name, mirrors, repository_id or name, files, branch)

    return make
