"""What two runs of the same tests say about the difference between their trees."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from nightcrew.domain.verification import Evidence, Finding
from nightcrew.repo.mirror import Change
from nightcrew.verify.reports import Case, Status
from nightcrew.verify.run import Run
from nightcrew.verify.runners import failed_to_load
from nightcrew.verify.weakened import listed, weakening

MOST_NAMED = 20
HUNG_FACTOR = 3


def red_to_green(
    red: Run, green: Run, name: str, files: Sequence[str] = (), known: Collection[str] = ()
) -> Evidence | None:
    """The tests that fail in `red` and pass in `green`.

    Without a report they go by `name`. When a whole file fails to load, all its tests are red, so
    those that are `known` from before the change are named only if there are no others.
    """
    if failed := [c for c in red.failing if c.status is Status.FAILED and green.has_passed(c)]:
        unloaded = all(failed_to_load(case.message[-300:]) for case in failed)
        return _evidence([case.id for case in failed], red.gist(failed), unloaded)
    if broken := [case for case in red.failing if not case.name and not green.has_failed(case)]:
        places = {case.group for case in broken[:MOST_NAMED]}
        passes = [c for c in green.passes if c.id not in red.cases and _within(c, places)]
        unloaded = any(case.status is Status.BROKEN for case in broken)
        return _evidence(_newest(passes, known), red.gist(broken), unloaded) if passes else None
    if red.passed or red.cases or not (green.passes or (green.passed and not green.cases)):
        return None
    # A busy host or a registry that is down must not pass for a test that fails.
    hung, unloaded = red.seconds > HUNG_FACTOR * green.seconds, failed_to_load(red.output)
    if (red.stopped and not hung) or (red.setup_failed and not unloaded):
        return None
    passes = [c for c in green.passes if (c.file in files if c.file else known)]
    tests = _newest(passes, known) or [name]
    return _evidence(tests, red.gist(()), unloaded or bool(green.cases and not red.stopped))


def _newest(cases: list[Case], known: Collection[str]) -> list[str]:
    return [case.id for case in cases if case.id not in known] or [case.id for case in cases]


def _within(case: Case, places: Collection[str]) -> bool:
    """Runners name what failed to load by its file, its package, or part of its module's name."""
    return any(place in case.group for place in places)


def _evidence(tests: list[str], failure: str, unloaded: bool) -> Evidence:
    return Evidence(
        tests=tuple(tests[:MOST_NAMED]),
        more=max(len(tests) - MOST_NAMED, 0),
        failure_before=failure,
        only_load_error=unloaded,
    )


def edited_to_pass(former: Run, now: Run, changes: Sequence[Change]) -> Iterator[Finding]:
    """`former` ran the tests as they were before the change, and `now` as they are."""
    if former.passed or former.setup_failed or not changes:
        return
    blamed = next((change.path for change in changes if change.status != "added"), changes[0].path)
    if not former.cases and (now.passed or now.passes):
        yield weakening(blamed, "The tests as they were before this change fail on its code.")
    edited = [c for c in former.failing if now.has_passed(c) or not (c.name or now.has_failed(c))]
    for file, names in _by_file(edited).items():
        detail = f"Without this change's edits to the tests, its code fails {listed(names)}."
        yield weakening(file or blamed, detail)


def vanished(before: Run, now: Run) -> Iterator[Finding]:
    """Tests that ran and no longer do. One that moved, or whose parameters changed, still runs."""
    if not (before.passed or before.complete) or not (now.passed or now.complete):
        return
    old, new = _counted(before), _counted(now)
    missing = old - new
    moved = Counter(name for _, name in (new - old).elements())
    lost = []
    for case in _ran(before):
        if missing[_stem(case)] and not (now.has_passed(case) or now.has_failed(case)):
            missing[_stem(case)] -= 1
            moved[_stem(case)[1]] -= 1
            if moved[_stem(case)[1]] < 0:
                lost.append(case)
    for file, names in _by_file(lost).items():
        yield weakening(file, f"Ran before this change and not after it: {listed(names)}.")


def _ran(run: Run) -> list[Case]:
    return [c for c in run.cases.values() if c.name and c.status is not Status.SKIPPED]


def _counted(run: Run) -> Counter[tuple[str, str]]:
    return Counter(map(_stem, _ran(run)))


def _stem(case: Case) -> tuple[str, str]:
    return case.group, re.split(r"[\[(/]", case.name, maxsplit=1)[0].rpartition("::")[2].strip()


def _by_file(cases: Iterable[Case]) -> dict[str, list[str]]:
    """The names of these tests by file, or all together if they are in many."""
    files = defaultdict(list)
    for case in cases:
        files[case.file].append(case)
    if len(files) > 5:
        return {"": [case.id for cases in files.values() for case in cases]}
    return {file: [(file and c.name) or c.id for c in cases] for file, cases in files.items()}
