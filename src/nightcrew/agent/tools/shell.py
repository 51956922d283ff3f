"""The tools that run a command in the sandbox."""

import posixpath
import re
from collections.abc import Iterator
from itertools import groupby
from shlex import quote
from typing import ClassVar

from pydantic import Field

from nightcrew.agent.tools.result import Mistake, Result
from nightcrew.agent.tools.tool import QUICK_SECONDS, Tool
from nightcrew.redact import redact
from nightcrew.sandbox.runner.layout import SCRATCH, WORKSPACE
from nightcrew.sandbox.workspace import Workspace

OUTPUT_BYTES = 8000
LONGEST_SECONDS = 1800
MOST_MATCHES = 80
MOST_ENTRIES = 300
LINE_CHARACTERS = 240
MOST_PASSES = 4  # in a row, in output that is shortened anyway

# A test that passed, as pytest, unittest, Cargo, Go, Jest, Mocha and TAP report one.
_PASS = re.compile(r"\bPASSED\b| \.\.\. ok$|^\s*(--- PASS:|=== RUN |[✓✔] |ok \d)")

# Sets $path to the real path, $root to the folder that holds it, and goes there.
_CONFINED = f"""
[ -e "$path" ] || {{ echo "$path does not exist."; exit 2; }}
path=$(realpath "$path")
case "$path/" in
  {WORKSPACE}/*) cd {WORKSPACE} ;;
  {SCRATCH}/*) cd {SCRATCH} ;;
  *) echo "That path is outside the repository and {SCRATCH}."; exit 2 ;;
esac
"""


class RunCommand(Tool):
    """Run a bash command at the repository's root, with no stdin. Each call is a new shell;
    a process started with & keeps running. Long output is shortened and saved to a file."""

    name: ClassVar = "run_command"
    changes: ClassVar = True
    command: str = Field(min_length=1)
    timeout_seconds: float = Field(120, gt=0, description="120 by default, 1800 at most")

    async def run(self, box: Workspace) -> Result:
        seconds = min(self.timeout_seconds, LONGEST_SECONDS)
        done = await box.run(self.command, timeout_seconds=seconds, keep_bytes=OUTPUT_BYTES)
        lines = [done.output.strip("\n")]
        if done.log_path:
            lines = [*_without_passes(lines[0].split("\n"))]
            lines.append(f"[Shortened. The output is saved in {done.log_path}.]")
        if done.killed_for:
            lines.append(f"[Killed: it passed the sandbox's limit on {done.killed_for}.]")
        elif done.timed_out:
            lines.append(f"[Timed out and killed after {seconds:g} s.]")
        elif done.exit_code:
            lines.append(f"[Exit code {done.exit_code}.]")
        return Result(
            "\n".join(lines).strip("\n") or "[No output.]",
            failed=bool(done.exit_code or done.timed_out or done.killed_for),
            mentions=self.command,
            unique=done.log_path or "",
        )


class SearchCode(Tool):
    """Find lines that match a Perl regular expression, in files that git does not ignore."""

    name: ClassVar = "search_code"
    pattern: str = Field(min_length=1)
    path: str = "."

    async def run(self, box: Workspace) -> Result:
        grep = (
            "git -c core.quotePath=false --literal-pathspecs grep --no-index --exclude-standard "
            f'--no-color -nIP -e {quote(self.pattern)} -- ".${{path#"$PWD"}}"'
        )
        found = await _lines(box, self.path, grep, MOST_MATCHES)
        return Result(found or "No matches.", mentions=self.path)


class ListDirectory(Tool):
    """List a directory."""

    name: ClassVar = "list_directory"
    path: str = "."

    async def run(self, box: Workspace) -> Result:
        found = await _lines(box, self.path, 'ls -1Ap "$path"', MOST_ENTRIES)
        return Result(found or "[The directory is empty.]", mentions=self.path)


def _without_passes(lines: list[str]) -> Iterator[str]:
    """Every later call pays for these lines again, and they tell the model nothing."""
    for passed, group in groupby(lines, lambda line: bool(_PASS.search(line))):
        run = list(group)
        if passed and len(run) > MOST_PASSES:
            run[1:-1] = [f"[{len(run) - 2} more lines of passing tests]"]
        yield from run


async def _lines(box: Workspace, path: str, command: str, most: int) -> str:
    script = (
        f"path={quote(posixpath.join(WORKSPACE, path))}{_CONFINED}"
        f"{command} | head -n {most + 1} | cut -b -1000; exit ${{PIPESTATUS[0]}}"
    )
    done = await box.run(script, timeout_seconds=QUICK_SECONDS, keep_bytes=1024 * (most + 1))
    if done.timed_out or done.killed_for:
        raise Mistake("That took too much time or memory. Narrow it down.")
    if done.exit_code not in (0, 1, 141):  # 1 is no match, and 141 that `head` had enough
        raise Mistake(done.output.strip()[:1000])
    lines = [line[:LINE_CHARACTERS] for line in redact(done.output).splitlines()]
    more = [f"[Only the first {most} are shown.]"] if len(lines) > most else []
    return "\n".join(lines[:most] + more)
