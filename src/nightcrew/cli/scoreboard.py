"""A backtest's report, for a person."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from textwrap import indent

from nightcrew.backtest.report import Attempt, Report, Score, Skip, Skipped, Verdict
from nightcrew.domain.money import dollars

_HEADINGS = ("Model", "Solved", "95% interval", "Published, unsolved", "Cost", "Per solved", "Time")


def scoreboard(report: Report) -> str:
    parts = [_skipped(report.skipped), _tasks(report), _scores(report), _ending(report)]
    return "\n" + "\n\n".join(filter(None, map("\n".join, parts)))


def _skipped(skipped: Sequence[Skipped]) -> Iterator[str]:
    groups: defaultdict[Skip, list[Skipped]] = defaultdict(list)
    for commit in skipped:
        groups[commit.reason].append(commit)
    if groups:
        yield "Skipped commits"
    for reason, commits in sorted(groups.items(), key=lambda group: -len(group[1])):
        yield f"{len(commits):>6}  {reason}"
        if (first := commits[0]).detail:
            yield indent(f"{first.commit[:10]}: {first.detail}", " " * 10)


def _tasks(report: Report) -> Iterator[str]:
    for task in report.tasks:
        yield f"{task.commit[:10]} {task.title}"
        for attempt in task.attempts:
            yield f"    {attempt.model}: {_outcome(attempt)}"


def _outcome(attempt: Attempt) -> str:
    words = [attempt.verdict.replace("_", " ")]
    if attempt.job:
        words.append(f"({dollars(attempt.micros)}, {attempt.seconds:.0f} s, job {attempt.job})")
    if not attempt.published or attempt.verdict is Verdict.NOT_JUDGED:
        words.append(attempt.detail)
    elif failures := attempt.failures:
        words.append(f"Fails {failures[0]}" + f" and {len(failures) - 1} more" * bool(failures[1:]))
    return " ".join(filter(None, words))


def _scores(report: Report) -> Iterator[str]:
    if report.tasks and report.models:
        rows = [_HEADINGS, *map(_row, report.scores)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        yield from ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _row(score: Score) -> tuple[str, ...]:
    if score.median_seconds is None:
        return (score.model, "none judged", "-", "-", dollars(score.micros), "-", "-")
    return (
        score.model,
        f"{score.solved} of {score.judged} ({score.solved / score.judged:.0%})",
        "{:.0%} to {:.0%}".format(*score.interval),
        str(score.published_unsolved),
        dollars(score.micros),
        "-" if score.micros_per_solved is None else dollars(score.micros_per_solved),
        f"{score.median_seconds:.0f} s median",
    )


def _ending(report: Report) -> Iterator[str]:
    if report.stopped:
        yield f"Stopped early. {report.detail}"
    elif not report.tasks:
        yield "No commit could serve as a task."
    if left_out := sum(score.left_out for score in report.scores):
        yield f"Attempts that were not tried or not judged, and count for no rate: {left_out}."
    if report.tasks and report.models:
        yield f"Spent {dollars(report.spent_micros)} of {dollars(report.budget_micros)}."
