"""What the agent is told about a repository, all read from the trusted commit."""

import asyncio
import posixpath
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from nightcrew.agent.assignment import Assignment
from nightcrew.agent.wording import page, word
from nightcrew.repo.objects import SYMLINK

GUIDE_BYTES = 16_000
TEMPLATE_BYTES = 3000
MOST_ENTRIES = 80
MOST_SKILLS = 30
_OTHER_GUIDES = ("CLAUDE.md", ".github/copilot-instructions.md")
_NOTABLE = re.compile(
    r"(?P<guide>(?:.+/)?AGENTS\.md)"
    r"|(?P<skill>\.(?:agents|claude|github)/skills/[^/]+/SKILL\.md)"
    r"|(?P<template>(?i:(?:\.github/|docs/)?pull_request_template\.(?:md|txt)))"
)
_DESCRIPTION = re.compile(r"^description:[ >|+-]*(.*(?:\n[ \t]+.*)*)", re.MULTILINE)
_PATH = re.compile(r"[\w.@+/-]+")


@dataclass(frozen=True)
class Survey:
    layout: list[str]
    notable: dict[str, list[str]]  # paths, by the name of their group in _NOTABLE


class Briefing:
    def __init__(self, assignment: Assignment) -> None:
        self._assignment = assignment
        self._mirror = assignment.workshop.mirror
        self._commit = assignment.trusted_commit
        self._surveyed: Survey | None = None

    async def opening(self) -> str:
        survey, subjects = await asyncio.gather(
            self._survey(), self._mirror.subjects(self._commit, 6)
        )
        guides, templates, skills = await asyncio.gather(
            self._read(["AGENTS.md", *_OTHER_GUIDES], GUIDE_BYTES),
            self._read(survey.notable["template"][:1], TEMPLATE_BYTES),
            self._read(survey.notable["skill"][:MOST_SKILLS], TEMPLATE_BYTES),
        )
        return page(
            "briefing",
            layout=survey.layout,
            environment=self._assignment.workshop.environment,
            config=self._assignment.config,
            subjects=subjects,
            template=next(iter(templates.values()), ""),
            skills={path: _description(text) for path, text in skills.items()},
            guides=dict(list(guides.items())[:1]),
        )

    async def guides_for(self, mention: str, known: set[str]) -> dict[str, str]:
        """The nested AGENTS.md files, outside `known`, that govern a path in `mention`."""
        guides = {*(await self._survey()).notable["guide"]} - known - {"AGENTS.md"}
        if not guides:
            return {}
        paths = (
            PurePosixPath(p.removeprefix("/workspace/")) for p in _PATH.findall(mention[:4000])
        )
        nearby = {f"{folder}/AGENTS.md" for path in paths for folder in (path, *path.parents)}
        found = await self._read(sorted(guides & nearby, key=len), GUIDE_BYTES)
        return {path: word("guide", path=path, text=text) for path, text in found.items()}

    async def _survey(self) -> Survey:
        if self._surveyed is None:
            files = await self._mirror.files(self._commit)
            self._surveyed = await asyncio.to_thread(_survey, files)
        return self._surveyed

    async def _read(self, paths: Iterable[str], limit: int) -> dict[str, str]:
        files = await self._mirror.files(self._commit)
        sources = {path: path for path in paths if path in files}
        # AGENTS.md is often a link to CLAUDE.md, or the other way round.
        for link in [path for path in sources if files[path].mode == SYMLINK]:
            target = (await self._mirror.read(self._commit, link) or b"").decode(errors="replace")
            sources[link] = posixpath.normpath(posixpath.join(posixpath.dirname(link), target))
        if not sources:
            return {}
        found = await self._mirror.read_many(self._commit, set(sources.values()), limit + 1)
        return {
            path: found[source][:limit].decode("utf-8-sig", "replace").strip()
            + (f"\n[Cut here. The rest is in {path}.]" if len(found[source]) > limit else "")
            for path, source in sources.items()
            if source in found
        }


def _survey(paths: Iterable[str]) -> Survey:
    notable: dict[str, list[str]] = {name: [] for name in _NOTABLE.groupindex}
    shallow: Counter[str] = Counter()
    deeper: Counter[str] = Counter()
    for path in paths:
        first, slash, rest = path.partition("/")
        shallow[first + slash] += 1
        deeper["".join((first, slash, *rest.partition("/")[:2]))] += 1
        if path[-3:].lower() in (".md", "txt") and (match := _NOTABLE.fullmatch(path)):
            notable[str(match.lastgroup)].append(path)
    entries = deeper if len(deeper) <= MOST_ENTRIES else shallow
    shown = sorted(entries.most_common(MOST_ENTRIES))
    layout = [f"{name}({count})" if name.endswith("/") else name for name, count in shown]
    return Survey(layout + ["..."] * (len(entries) > MOST_ENTRIES), notable)


def _description(skill: str) -> str:
    match = _DESCRIPTION.search(skill)
    return " ".join(match[1].split()) if match else ""
