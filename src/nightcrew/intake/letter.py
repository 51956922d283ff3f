"""Words the letter that the model reads."""

from typing import TYPE_CHECKING, NamedTuple

from nightcrew.domain.job import Job
from nightcrew.intake.commands import Verb
from nightcrew.intake.wording import render
from nightcrew.redact import redact

if TYPE_CHECKING:  # `nightcrew run` writes letters too, and has no use for the GitHub client
    from nightcrew.intake.context import Context


class Ask(NamedTuple):
    author: str
    verb: Verb
    text: str = ""
    role: str = ""
    changes_requested: bool = False
    thread: int | None = None


def plan_only(verb: Verb, job: Job | None) -> bool:
    """Only a fresh `/agent`, once the planning has ended, turns a plan into changes."""
    if job and job.orders.plan_only and (verb is not Verb.WORK or not job.state.resting):
        return True
    return verb is Verb.PLAN


def write_letter(
    ask: Ask, job: Job | None = None, context: "Context | None" = None, skipped_images: int = 0
) -> str:
    planning = plan_only(ask.verb, job)
    letter = render(
        "letter.md",
        ask=ask,
        context=context,
        skipped_images=skipped_images,
        first=job is None,
        planning=planning,
        planned=bool(job and job.orders.plan_only and not planning),
    )
    return redact(letter)
