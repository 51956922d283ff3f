"""Replays real commits through verification, as if an agent had written them.

    python -m benchmarks.replay_commits [--each 5] REPOSITORY...

From each repository it takes the newest commits that have one parent, change source code, add
lines to a test file and leave `.github` alone. The checks are the detected ones, or agent.yml's.

What ought to happen is worked out apart from `nightcrew.verify`, by exit status alone: the commit's
test files are run on the commit, and again with every other file put back by `git apply`. A
block is right only if a check, run plainly, passes on the parent and fails on the commit.
"""

import argparse
import asyncio
import re
import shlex
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack
from itertools import islice
from pathlib import Path

from benchmarks.bench import ignore
from nightcrew.domain.errors import Halt
from nightcrew.repo.config import load_config
from nightcrew.repo.detect import plan_environment
from nightcrew.repo.mirror import Remote
from nightcrew.repo.mirrors import Mirrors
from nightcrew.sandbox.sandboxes import Access, Sandboxes
from nightcrew.settings import environment, load_settings
from nightcrew.verify.candidate import Candidate
from nightcrew.verify.verifier import verify

SOURCE = re.compile(r"\.(py|[cm]?[jt]s)$")
TEST = re.compile(r"(^|/)tests?/|\.(test|spec)\.")
SUITE = re.compile(r"(^|/)test_\w+\.py$|\.(test|spec)\.[cm]?[jt]s$")


class Baselines:
    def __init__(self):
        self.saved = {}

    async def get(self, key):
        return self.saved.get(key)

    async def put(self, key, value):
        self.saved[key] = value


def commits_with_tests(path):
    """Each commit that fits the rule, newest first, with its parent and its changed suites."""
    log = [
        "git",
        "-C",
        path,
        "log",
        "--no-merges",
        "--no-renames",
        "--numstat",
        "--format=%x00%H %P",
    ]
    for entry in subprocess.check_output(log, text=True, errors="replace").split("\0")[1:]:
        ids, *rows = filter(None, entry.splitlines())
        added = {row.split("\t")[2]: row.split("\t")[0] for row in rows}
        suites = [name for name, lines in added.items() if SUITE.search(name) and lines != "0"]
        source = any(SOURCE.search(name) and not TEST.search(name) for name in added)
        workflow = any(name.startswith(".github/") for name in added)
        if suites and source and not workflow and len(ids.split()) == 2:
            yield *ids.split(), suites, [name for name in added if not TEST.search(name)]


async def expected(shop, commit, parent, suites, others):
    """Whether the suites pass with the rest of the commit, and fail without it."""
    check = next(check for check in shop.environment.checks if check.name.endswith("tests"))
    command = (check.focused or check.run).replace("{files}", shlex.join(suites))
    undo = f"git diff --binary --no-renames {commit} {parent} -- {shlex.join(others)} | git apply"

    async def passes(prepare):
        async with shop.open(commit) as box:
            assert (await box.run(prepare, timeout_seconds=60)).exit_code == 0
            for refresh in shop.environment.refresh:
                await box.run(refresh, timeout_seconds=600)
            return (await box.run(command, timeout_seconds=600)).exit_code == 0

    if not await passes("true"):
        return "fail on the commit"
    return "pass before" if await passes(undo) else "fail before"


async def breaks_a_check(shop, commit, parent):
    """Whether some check, run plainly, passes on the parent and fails on the commit."""

    async def passes(check, where):
        async with shop.open(where) as box:
            return (await box.run(check.run, timeout_seconds=1800)).exit_code == 0

    for check in shop.environment.checks:
        if not await passes(check, commit) and await passes(check, parent):
            return True
    return False


async def replay(sandboxes, mirror, path, commit, parent, *files):
    config = await load_config(mirror, parent)
    planned = await plan_environment(mirror, parent, config)
    shop = await sandboxes.workshop(
        mirror, parent, planned, job_id="replay", access=Access(origin=path), emit=ignore
    )
    tree = await mirror.tree_of(commit)
    candidate = Candidate(tree=tree, start=parent, origin=parent, base=parent)
    started = time.monotonic()
    found = await verify(shop, config, candidate, Baselines(), ignore)
    seconds = time.monotonic() - started
    if found.publishable:
        return found, seconds, f"tests {await expected(shop, commit, parent, *files)}"
    rightly = await breaks_a_check(shop, commit, parent)
    return found, seconds, "blocked, and breaks a check" if rightly else "FALSELY BLOCKED"


def report(name, found, seconds, before):
    checks = ", ".join(f"{check.name} {check.result}" for check in found.checks)
    loaded = " (load error)" if found.evidence and found.evidence.only_load_error else ""
    print(f"{name}  {before}; {found.proof}{loaded}  [{checks}]  {seconds:.0f} s")
    for finding in found.findings:
        print(f"    {finding.kind} {finding.path}: {finding.detail}")
    for objection in found.objections:
        if objection.blocks:
            print(f"    {objection.text[:600]}")


async def main(paths, each, home):
    totals = Counter()
    settings = load_settings(environment() | {"NIGHTCREW_HOME": home})
    async with Sandboxes(settings) as sandboxes, AsyncExitStack() as cleanup:
        for number, path in enumerate(paths):
            mirror = await Mirrors(Path(home, "mirrors")).get(f"replay-{number}")
            cleanup.push_async_callback(sandboxes.forget, mirror.id)
            await mirror.fetch(Remote(path), ["HEAD"])
            for commit, *rest in islice(commits_with_tests(path), each):
                name = f"{path} {commit[:10]}"
                try:
                    found, seconds, before = await replay(sandboxes, mirror, path, commit, *rest)
                except Halt as halt:
                    print(f"{name}  not set up: {halt.detail}\n{halt.output[-600:]}")
                    totals["not set up"] += 1
                    continue
                report(name, found, seconds, before)
                totals["replayed"] += 1
                totals["with a finding"] += bool(found.findings)
                totals[f"{before}; {found.proof}"] += 1
    for label, count in sorted(totals.items()):
        print(f"{count:4} {label}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("repositories", nargs="+", type=lambda path: str(Path(path).resolve()))
    parser.add_argument("--each", type=int, default=5, help="commits from each repository")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        asyncio.run(main(arguments.repositories, arguments.each, directory))
