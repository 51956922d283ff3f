"""Leaves out what tools and editors drop in a working tree that does not ignore it."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from nightcrew.domain.verification import Finding, FindingKind
from nightcrew.repo.mirror import Entry, Mirror
from nightcrew.verify.edits import read_texts
from nightcrew.verify.paths import matcher

_FOLDER = re.compile(
    r"""(^|/)(
        __pycache__ | node_modules | \.?venv | htmlcov | TestResults | [^/]*\.egg-info
        | \.(pytest_cache|mypy_cache|ruff_cache|hypothesis|tox|nox|eggs|cache|nyc_output)
        | \.(next|turbo|parcel-cache|gradle|idea|vs)
    )/""",
    re.VERBOSE,
)
_FILE = re.compile(
    r"""(\.(py[co]|log|sw[op]|orig|rej|bak|tmp|pid|tsbuildinfo|eslintcache|DS_Store) | ~
        | (^|/)(\.coverage|coverage\.xml|junit\.xml|nohup\.out|Thumbs\.db))$""",
    re.VERBOSE,
)
_SAMPLES = re.compile(r"(^|/)(_*fixtures?_*|testdata|(tests?|spec)/(.*/)?(data|resources))/")

# These are also fair names for source folders, so they count only beside the file that makes them.
_OUTPUT = re.compile(r"(?:^|(?<=/))(build|dist|coverage|target|obj|bin(?=/(?:Debug|Release)/))/")
_MAKERS = re.compile(
    r"(pyproject\.toml|setup\.py|package\.json|Cargo\.toml|pom\.xml|\.gradle(\.kts)?|\.[cf]sproj)$"
)


async def leave_out_junk(mirror: Mirror, start: str, tree: str) -> tuple[str, list[Finding]]:
    """The tree without the junk that is new in it, and a finding for each folder or file."""
    changes = await mirror.diff(start, tree)
    added = [change.path for change in changes if change.status == "added"]
    suspects = await asyncio.to_thread(lambda: [path for path in added if _suspect(path)])
    if not suspects:
        return tree, []
    ignore = (await read_texts(mirror, tree, [".gitignore"], 100_000)).get(".gitignore", "")
    wanted = matcher(line[1:] for line in ignore.splitlines() if line.startswith("!"))
    junk = await asyncio.to_thread(_sort_out, suspects, await mirror.files(start), wanted)
    findings = [
        Finding(kind=FindingKind.JUNK, path=root, detail=f"Left out{_count(root, paths)}.")
        for root, paths in junk.items()
    ]
    dropped = [path for paths in junk.values() for path in paths]
    return await mirror.overlay(tree, start, dropped), findings


def is_guess(finding: Finding) -> bool:
    """Whether what was left out could be someone's source after all."""
    return bool(_OUTPUT.search(finding.path)) and not _FOLDER.search(finding.path)


def _count(root: str, paths: list[str]) -> str:
    return f" ({len(paths):,} files)" if root.endswith("/") and len(paths) > 1 else ""


def _suspect(path: str) -> bool:
    return bool(_FOLDER.search(path) or _OUTPUT.search(path) or _FILE.search(path))


def _sort_out(
    suspects: Iterable[str], tracked: Mapping[str, Entry], wanted: Callable[[str], bool]
) -> dict[str, list[str]]:
    """Group junk by its folder. Nothing is junk where the repository keeps its like."""
    projects = {path[: path.rfind("/") + 1] for path in tracked if _MAKERS.search(path)}
    kept = {place[0] for path in tracked if (place := _place(path, projects))}
    junk = defaultdict(list)
    for path in suspects:
        place = _place(path, projects)
        if place and place[0] not in kept and not wanted(path):
            junk[place[1]].append(path)
    return junk


def _place(path: str, projects: set[str]) -> tuple[str, str] | None:
    """What this piece of junk has in common with others of its kind, and the name to list."""
    output = next((m for m in _OUTPUT.finditer(path) if path[: m.start()] in projects), None)
    if folders := [match.end() for match in (_FOLDER.search(path), output) if match]:
        root = path[: min(folders)]
        return None if _SAMPLES.search(root) and "__pycache__" not in root else (root, root)
    if (match := _FILE.search(path)) and not _SAMPLES.search(path):
        return path[: path.rfind("/") + 1] + match[0], path
    return None
