"""A commit's files as detection sees them: every path, and the contents read so far."""

import configparser
import fnmatch
import json
import posixpath
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache

# Folders whose manifests and tests belong to something other than the repository's own projects.
_FOREIGN = re.compile(
    r"(^|/)(\.[^/]*|node_modules|bower_components|_?vendor(ed)?|third[-_]?party|venv|site-packages"
    r"|testdata|_*fixtures_*|examples?|samples?)(/|$)",
    re.IGNORECASE,
)


class Survey:
    """Asking for a file that has not been read yields nothing, and puts it in `wanted`."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.names: dict[str, set[str]] = defaultdict(set)
        for path in paths:
            folder, _, name = path.rpartition("/")
            self.names[folder].add(name)
        self.own_folders = sorted(path for path in self.names if not _FOREIGN.search(path))
        self.wanted: set[str] = set()
        self._texts: dict[str, str] = {}
        self._documents: dict[str, object] = {}

    def learn(self, contents: Mapping[str, bytes]) -> None:
        for path in self.wanted:
            text = contents.get(path, b"").decode("utf-8-sig", errors="replace")
            self._texts[path] = text.replace("\r\n", "\n")
        self.wanted = set()

    def holds_any(self, folder: str, patterns: tuple[str, ...]) -> bool:
        """A quick first look, since a repository can have tens of thousands of folders."""
        return any(map(_matcher(patterns).match, self.names[folder]))

    def text(self, path: str) -> str:
        if path not in self._texts:
            self.wanted.add(path)
        return self._texts.get(path, "")

    def document(self, path: str) -> object:
        if path not in self._documents and (text := self.text(path)):
            self._documents[path] = _parse(path, text)
        return self._documents.get(path)


@dataclass(frozen=True)
class Folder:
    survey: Survey
    path: str  # "" is the repository's root

    def find(self, pattern: str) -> Iterator[str]:
        """Matching files, relative to this folder. Only a leading `**/` spans folders."""
        within, _, name = pattern.rpartition("/")
        if within == "**":
            prefix = self.join("")
            owned = (f for f in self.survey.own_folders if f"{f}/".startswith(prefix))
            folders: Iterable[str] = (folder[len(prefix) :] for folder in owned)
        else:
            folders = [within]
        for folder in folders:
            names = self.survey.names.get(self.join(folder).rstrip("/"), set())
            found = fnmatch.filter(names, name) if re.search(r"[*[]", name) else names & {name}
            yield from (posixpath.join(folder, each) for each in sorted(found))

    def join(self, path: str) -> str:
        return posixpath.join(self.path, path)

    def text(self, path: str) -> str:
        return self.survey.text(self.join(path))

    def document(self, path: str) -> object:
        return self.survey.document(self.join(path))

    def lineage(self) -> Iterator["Folder"]:
        """This folder and each one above it."""
        yield self
        if self.path:
            yield from Folder(self.survey, posixpath.dirname(self.path)).lineage()


@cache
def _matcher(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)))


def _parse(path: str, text: str) -> object:
    """A broken manifest tells nothing here. The package manager explains it better in setup."""
    try:
        if path.endswith(".json"):
            return json.loads(text)
        if path.endswith((".ini", ".cfg")):
            parser = configparser.ConfigParser(interpolation=None, strict=False)
            parser.read_string(text)
            return {section: dict(parser[section]) for section in parser.sections()}
        return tomllib.loads(text)
    except (ValueError, RecursionError, configparser.Error):
        return None
