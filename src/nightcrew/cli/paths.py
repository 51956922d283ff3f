"""Finds the repository that a path on the command line means."""

from pathlib import Path

import click

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def repository_root(path: Path) -> Path:
    path = path.resolve()
    for folder in (path, *path.parents):
        if (folder / ".git").exists() or (folder / "HEAD").is_file():
            return folder
    raise click.UsageError(f"{path} is not in a git repository.")
