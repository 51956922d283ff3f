"""The parts of GitHub's GraphQL schema that REST has no match for."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from nightcrew.demo.standin.api.call import Body, Call, Endpoints
from nightcrew.demo.standin.api.query_language import Operation, select
from nightcrew.demo.standin.state import (
    Json,
    PullRequest,
    Record,
    Refused,
    Repository,
    ReviewComment,
    User,
)
from nightcrew.demo.standin.world import found

endpoint = Endpoints()
T = TypeVar("T")
R = TypeVar("R", bound=Record)


class Query(Body):
    query: str
    variables: Json | None = None


def _object(kind: str, /, **fields: object) -> Json:
    return {"__typename": kind, **fields}


def _connection(
    items: Sequence[T], shape: Callable[[T], Json], first: int = 0, last: int = 0, after: str = ""
) -> Json:
    if not 0 < (first or last) <= 100:
        raise Refused(200, "You must provide a `first` or `last` value between 1 and 100.")
    start = int(after or 0) if first else max(0, len(items) - last)
    end = min(start + (first or last), len(items))
    page = _object("PageInfo", hasNextPage=end < len(items), endCursor=str(end))
    nodes = [shape(item) for item in items[start:end]]
    return _object("Connection", nodes=nodes, pageInfo=page, totalCount=len(items))


def _actor(it: User) -> Json:
    """Unlike REST, GraphQL gives a bot's login without its suffix."""
    return _object(it.type, login=it.login.removesuffix("[bot]"), databaseId=it.id)


def _comment(it: ReviewComment) -> Json:
    return _object(
        "PullRequestReviewComment",
        id=it.node_id,
        fullDatabaseId=str(it.id),
        author=_actor(it.user),
        body=it.body,
        path=it.path,
        line=it.line,
        originalLine=it.line,
        diffHunk=it.diff_hunk,
        createdAt=it.created_at,
        lastEditedAt=None,
        isMinimized=False,
        pullRequestReview=_object("PullRequestReview", fullDatabaseId=str(it.review.id)),
    )


def _thread(first: ReviewComment) -> Json:
    comments = [it for it in first.pull.review_comments if first in (it, it.reply_to)]
    return _object(
        "PullRequestReviewThread",
        id=f"Thread_{first.id:x}",
        isResolved=first.resolved,
        isOutdated=False,
        path=first.path,
        line=first.line,
        originalLine=first.line,
        comments=partial(_connection, comments, _comment),
    )


def _pull(it: PullRequest) -> Json:
    firsts = [comment for comment in it.review_comments if not comment.reply_to]
    entry = _object("MergeQueueEntry", id=f"Entry_{it.id:x}", state="AWAITING_CHECKS", position=1)
    return _object(
        "PullRequest",
        id=it.node_id,
        number=it.number,
        isDraft=it.draft,
        headRefOid=it.head_sha,
        isInMergeQueue=it.queue_branch is not None,
        mergeQueueEntry=entry if it.queue_branch else None,
        reviewThreads=partial(_connection, firsts, _thread),
    )


def _repository(call: Call, owner: str, name: str) -> Json:
    call.require(home := call.world.repository(f"{owner}/{name}"), "pull_requests=read")
    pulls = {it.number: it for it in home.pulls}
    return _object("Repository", pullRequest=lambda number: _pull(found(pulls.get(number))))


def _find(call: Call, prefix: str, kind: type[R], node_id: str) -> R:
    if not node_id.startswith(f"{prefix}_"):
        raise Refused(404, f"Could not resolve to a node with the global id of '{node_id}'")
    return call.world.find(None, kind, int(node_id.partition("_")[2], 16))


def _may_change(call: Call, home: Repository) -> None:
    call.require(home, "pull_requests=write")
    call.require(home, "contents=write")


async def _set_draft(call: Call, draft: bool, input: Json) -> Json:
    pull = _find(call, "PullRequest", PullRequest, input["pullRequestId"])
    _may_change(call, pull.repository)
    await call.actor.set_draft(pull, draft)
    return _object("Payload", pullRequest=_pull(pull), clientMutationId=None)


async def _resolve(call: Call, input: Json) -> Json:
    first = _find(call, "Thread", ReviewComment, input["threadId"])
    _may_change(call, first.pull.repository)
    await call.actor.resolve(first)
    return _object("Payload", thread=_thread(first), clientMutationId=None)


@endpoint("POST /graphql", "installation")
async def answer(call: Call) -> Json:
    asked = call.parse(Query)
    roots = {
        "query": _object("Query", repository=partial(_repository, call)),
        "mutation": _object(
            "Mutation",
            markPullRequestReadyForReview=partial(_set_draft, call, False),
            convertPullRequestToDraft=partial(_set_draft, call, True),
            resolveReviewThread=partial(_resolve, call),
        ),
    }
    try:
        operation = Operation(asked.query, asked.variables or {})
        return {"data": await select(roots[operation.kind], operation.fields)}
    except Refused as refusal:  # GraphQL fails with status 200
        kind = {403: {"type": "FORBIDDEN"}, 404: {"type": "NOT_FOUND"}}.get(refusal.status, {})
        return {"data": None, "errors": [kind | {"message": refusal.body["message"]}]}
