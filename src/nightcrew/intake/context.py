"""Chooses what the model hears of a discussion: what is trusted, not yet told, and fits."""

import hashlib
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from nightcrew.github.models import Authored, Comment, Review, ReviewComment, Role
from nightcrew.github.reviews import Thread
from nightcrew.github.visible import seen, visible
from nightcrew.intake.commands import parse
from nightcrew.intake.discussion import Discussion
from nightcrew.intake.trigger import Trigger
from nightcrew.redact import redact

BODY_CHARACTERS = 30_000
REMARK_CHARACTERS = 6000
COMMENTS_CHARACTERS = 30_000
THREADS_CHARACTERS = 40_000
HEADING_CHARACTERS = 80  # what each remark costs beside its text
HUNK_LINES = 12
HUNK_CHARACTERS = 1500


class Remark(NamedTuple):
    author: str
    role: str
    text: str
    verdict: str = ""  # of a review


class ThreadView(NamedTuple):
    id: int
    path: str
    line: int | None
    outdated: bool
    hunk: str
    remarks: list[Remark]
    owed: bool


@dataclass
class Context:
    kind: str
    number: int
    title: str
    opening: Remark | None = None
    comments: list[Remark] = field(default_factory=list)
    threads: list[ThreadView] = field(default_factory=list)
    left_out: int = 0  # for lack of room
    shown: list[Authored] = field(default_factory=list)


def key(text: Authored) -> str:
    """Names a text in one version, so that an edited one is told again."""
    digest = hashlib.sha256(text.body.encode(errors="replace")).hexdigest()[:12]
    return f"{text.id if isinstance(text, Comment) else text.html_url}:{digest}"


def shorten(text: str, limit: int) -> str:
    """Keeps both ends: a pasted log has its command at one and its error at the other."""
    text = redact(text)
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"


class Selection:
    def __init__(self, trigger: Trigger, discussion: Discussion, told: set[str], bot: str) -> None:
        self._trigger = trigger
        self._discussion = discussion
        self._told = told
        self._bot = bot
        kind = "pull request" if discussion.pull else "issue"
        self._context = Context(kind, trigger.issue.number, seen(trigger.issue.title))

    def context(self) -> Context:
        issue, context = self._discussion.issue, self._context
        # A job that has been told anything wrote its own pull request.
        if key(issue) not in self._told and not (self._told and issue.user.login == self._bot):
            context.opening = self._show(issue, BODY_CHARACTERS)
        self._add_comments()
        self._add_threads()
        return context

    def _add_comments(self) -> None:
        discussion, trigger = self._discussion, self._trigger
        said = [c for c in (*discussion.comments, *discussion.reviews) if c.body and self._new(c)]
        room = COMMENTS_CHARACTERS
        for comment in sorted(said, key=lambda comment: (_time(comment), comment.id), reverse=True):
            if trigger.remark and comment.id == trigger.remark.id:
                continue
            if room <= 0:
                self._context.left_out += 1
            elif (command := parse(comment.body)) is None or command.asks_for_work:
                remark = self._show(comment, REMARK_CHARACTERS)
                self._context.comments.insert(0, remark)
                room -= len(remark.text) + HEADING_CHARACTERS

    def _add_threads(self) -> None:
        threads = self._discussion.threads
        addressed = {t.id for t in threads if any(map(self._in_trigger, t.comments))}
        room = THREADS_CHARACTERS
        for thread in sorted(threads, key=lambda thread: thread.id not in addressed):
            waiting = not thread.resolved and any(map(self._trusted, thread.comments))
            if addressed:
                owed = thread.id in addressed
            else:
                owed = waiting and thread.comments[-1].user.login != self._bot
            if not (owed or (waiting and any(map(self._new, thread.comments)))):
                continue
            if room <= 0:
                self._context.left_out += len(thread.comments)
                continue
            view = self._view(thread, owed)
            self._context.threads.append(view)
            room -= len(view.hunk) + sum(len(r.text) + HEADING_CHARACTERS for r in view.remarks)

    def _view(self, thread: Thread, owed: bool) -> ThreadView:
        first, inline = thread.comments[0], self._trigger.inline
        # A maintainer who answers a review bot means what the bot said.
        new = [c for c in thread.comments if self._new(c, bots=True)]
        others = [c for c in new if not (inline and c.id == inline.id)]
        hunk = "\n".join(first.diff_hunk.splitlines()[-HUNK_LINES:])
        return ThreadView(
            id=thread.id,
            path=" ".join(seen(first.path).split()),
            line=first.line or first.original_line,
            outdated=first.line is None and first.original_line is not None,
            hunk=shorten(seen(hunk), HUNK_CHARACTERS),
            remarks=[self._show(c, REMARK_CHARACTERS) for c in others[:1] + others[1:][-9:]],
            owed=owed,
        )

    def _show(self, text: Authored, limit: int) -> Remark:
        self._context.shown.append(text)
        role = self._discussion.roles.get(text.user.login, Role.NONE)
        return Remark(
            author=text.user.login,
            role="bot" if text.user.is_bot else str(role),
            text=shorten(visible(text.body), limit),
            verdict=text.state.replace("_", " ") if isinstance(text, Review) else "",
        )

    def _new(self, comment: Comment, *, bots: bool = False) -> bool:
        other_bot = comment.user.is_bot and comment.user.login != self._bot
        welcome = self._trusted(comment) or (bots and other_bot and self._as_it_stood(comment))
        return welcome and key(comment) not in self._told

    def _trusted(self, comment: Comment) -> bool:
        login = comment.user.login
        if comment.user.is_bot or not comment.user.id or not self._as_it_stood(comment):
            return False
        involved = login in (self._trigger.issue.user.login, self._trigger.sender.login)
        return involved or self._discussion.roles.get(login, Role.NONE) >= Role.WRITE

    def _as_it_stood(self, comment: Comment) -> bool:
        """What was written or edited after the trigger, the person who asked has not seen."""
        return self._in_trigger(comment) or _time(comment, edits=True) <= self._trigger.at

    def _in_trigger(self, comment: Comment) -> bool:
        trigger = self._trigger
        if isinstance(comment, ReviewComment):
            if trigger.inline and comment.id == trigger.inline.id:
                return True
            return bool(trigger.review_id) and comment.pull_request_review_id == trigger.review_id
        return isinstance(comment, Review) and comment.id == trigger.review_id


def _time(comment: Comment, *, edits: bool = False) -> datetime:
    if isinstance(comment, Review):
        return comment.submitted_at
    return max(comment.created_at, comment.updated_at) if edits else comment.created_at
