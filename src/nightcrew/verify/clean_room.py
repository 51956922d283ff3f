"""Runs one check on one tree, in a sandbox that nothing else has touched."""

import asyncio
import re
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from importlib.resources import files as package_files

from nightcrew.domain.environment import Check
from nightcrew.redact import redact
from nightcrew.repo.mirror import Mirror
from nightcrew.repo.packs import PackRefused
from nightcrew.sandbox.runner.layout import WORKSPACE
from nightcrew.sandbox.workshop import Workshop
from nightcrew.sandbox.workspace import CommandResult, FileRefused, SetupFailed, Workspace
from nightcrew.verify import runners, scripts
from nightcrew.verify.edits import names
from nightcrew.verify.reports import Case, by_id
from nightcrew.verify.run import Run
from nightcrew.verify.runners import NODE_HOOK, REPORTS, RUNNERS, Runner

REPORT_BYTES = 24_000_000  # for all of a run's reports; past it, the exit status decides
MOST_REPORTS = 10_000
OUTPUT_BYTES = 8000
MESSAGE_CHARS = 2000
NAME_CHARS = 300
MOST_MESSAGES = 200

_HOOK = (package_files(__package__) / NODE_HOOK).read_bytes()
_BUILDS = re.compile("build|compile|generate|codegen", re.IGNORECASE)
_LEAVES_ROOT = re.compile(r"(\bcd |--prefix\b|--dir\b|--cwd\b| -C )[^$]*\{files\}")
# Colours, also as pytest spells them in XML, and the stack frames of JavaScript libraries.
_NOISE = re.compile(
    r"(?m)(?:\x1b|#x1B)\[[0-9;]*m|^    at .{0,200}(node_modules/|node:|\(<anonymous>\)).*\n?"
)

Report = tuple[Callable[[str], Iterable[Case]], bytes]


async def run_check(
    workshop: Workshop, check: Check, commit: str, tree: str, files: Sequence[str] = ()
) -> Run:
    """Run `check` on `tree`, with HEAD at `commit`: only these test files, if it is `focused`."""
    command = command_for(check, files)
    shell = await shell_behind(workshop.mirror, tree, command)
    named = runners.named_in("\n".join(shell))
    asked = [runner for runner in RUNNERS if runner.always or runner in named]
    try:
        async with workshop.open(commit, tree) as box:
            for earlier in _builds_before(check, workshop.environment.checks):
                await _run(box, earlier, earlier.run)
            await box.write(f"{REPORTS}/{NODE_HOOK}", _HOOK)
            result = await _run(box, check, runners.instrument(command, asked))
            reports = await _reports(box, asked, result)
            cases = await asyncio.to_thread(_cases, reports, await workshop.mirror.files(tree))
            if result.exit_code and not cases and runners.refused_to_report(result.output):
                result = await _run(box, check, command)
            watched = check.ci_only or not files
            rewritten = await _rewritten(workshop.mirror, box, tree) if watched else ()
    except SetupFailed as failure:
        output = failure.output.removeprefix(f"$ {failure.command}\n")
        return Run(command=failure.command, exit_code=1, output=output, setup_failed=True)
    return Run.model_construct(
        command=command,
        exit_code=result.exit_code,
        output=redact(result.output),
        seconds=result.seconds,
        cases=cases,
        stopped=_stopped(result, check),
        complete=not runners.stopped_early(shell, result.output),
        rewritten=rewritten,
    )


def command_for(check: Check, files: Sequence[str]) -> str:
    if not (check.focused and files):
        return check.run
    # A command that changes folder would not find paths that are relative to the root.
    root = f"{WORKSPACE}/" if _LEAVES_ROOT.search(check.focused) else ""
    paths = (f"{root or './' * file.startswith('-')}{file}" for file in files)
    return check.focused.replace("{files}", shlex.join(paths))


async def shell_behind(mirror: Mirror, tree: str, command: str) -> list[str]:
    return scripts.shell_text(command, await scripts.reached(mirror, tree, command))


def _builds_before(check: Check, checks: Sequence[Check]) -> Iterator[Check]:
    for earlier in checks:
        if earlier.name == check.name:
            return
        if _BUILDS.search(earlier.name) and earlier.paths in ((), check.paths):
            yield earlier


async def _run(box: Workspace, check: Check, command: str) -> CommandResult:
    seconds = check.timeout_minutes * 60
    return await box.run(command, timeout_seconds=seconds, keep_bytes=OUTPUT_BYTES)


def _stopped(result: CommandResult, check: Check) -> str:
    if result.timed_out:
        return f"timed out after {check.timeout_minutes:g} min"
    failed = result.killed_for and result.exit_code
    return f"reached the sandbox's limit on {result.killed_for}" if failed else ""


async def _reports(box: Workspace, asked: Sequence[Runner], result: CommandResult) -> list[Report]:
    """Only files newer than the hook count, so none can come with the tree or the snapshot."""
    readers = {runner.report: runner.read for runner in asked if runner.report}
    roots = {REPORTS if place.startswith("/") else "." for place in readers}
    wanted = " -o ".join(f"-path {shlex.quote(place)}" for place in readers)
    find = rf"find {' '.join(roots)} -type f \( {wanted} \) -newer {REPORTS}/{NODE_HOOK}"
    listing = await box.run(f"{find} 2>/dev/null", timeout_seconds=60, keep_bytes=2_000_000)
    if listing.omitted_bytes or len(paths := sorted(listing.output.splitlines())) > MOST_REPORTS:
        return []
    found: list[Report] = []
    room = REPORT_BYTES
    try:
        for path in paths:
            for place in runners.places_of(path, readers):
                found.append((readers[place], await box.read(path, limit_bytes=room)))
                room -= len(found[-1][1])
        if printed := {runner.read for runner in asked if not runner.report}:
            whole = result.log_path and await box.read(result.log_path, limit_bytes=room)
            found += [(read, whole or result.output.encode()) for read in printed]
    except FileRefused:
        return []
    return found


def _cases(reports: list[Report], tracked: Collection[str]) -> dict[str, Case]:
    try:
        cases = [case for read, data in reports for case in read(data.decode(errors="replace"))]
    except ValueError:
        return {}  # half a report could hide a failure, so one that is unreadable spoils them all
    told = set([number for number, case in enumerate(cases) if case.failing][:MOST_MESSAGES])
    files = _located({case.file for case in cases}, tracked)
    return by_id(
        Case(
            case.group[:NAME_CHARS],
            case.name[:NAME_CHARS],
            case.status,
            files.get(case.file, ""),
            _shortened(case.message) if number in told else "",
        )
        for number, case in enumerate(cases)
    )


def _located(reported: set[str], tracked: Collection[str]) -> dict[str, str]:
    """A runner in a subfolder names files from there."""
    found = {path: path for path in reported if path in tracked}
    if unknown := reported - found.keys() - {""}:
        for path in filter(str.isprintable, tracked):
            endings = (path[slash.end() :] for slash in re.finditer("/", path))
            for ending in unknown.intersection(endings):
                found[ending] = "" if ending in found else path
    return found


def _shortened(text: str) -> str:
    text = _NOISE.sub("", redact(text)).strip()
    head, tail = text[: MESSAGE_CHARS // 2], text[-MESSAGE_CHARS // 2 :]
    return text if len(text) <= MESSAGE_CHARS else f"{head}\n[…]\n{tail}"


async def _rewritten(mirror: Mirror, box: Workspace, tree: str) -> tuple[str, ...] | None:
    try:
        after = (await box.capture()).tree
    except PackRefused:
        return None
    changes = await mirror.diff(tree, after) if after != tree else []
    paths = names([change for change in changes if change.status != "added"])
    return tuple(path for path in paths if path.isprintable())
