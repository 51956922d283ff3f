"""Pull requests and their reviews."""

from pydantic import Field

from nightcrew.demo.standin import branches, issue_shapes, shapes
from nightcrew.demo.standin.api.call import Body, Call, Endpoints
from nightcrew.demo.standin.api.issues import Text, as_asked, chosen, within_limit
from nightcrew.demo.standin.state import Json, Refused, Review, ReviewComment, invalid

endpoint = Endpoints()
READ, WRITE = "pull_requests=read", "pull_requests=write"


class Wording(Body):
    title: str = Field(default="", min_length=1, max_length=256)
    body: str = ""


class NewPull(Wording):
    title: str = Field(min_length=1, max_length=256)
    head: str
    base: str
    draft: bool = False
    maintainer_can_modify: bool = False


class Reviewers(Body):
    reviewers: list[str] = Field(default=[])
    team_reviewers: list[str] = Field(default=[])


@endpoint("GET ~/pulls", READ)
async def list_pulls(call: Call) -> list[Json]:
    # GitHub ignores a `head` that does not name its owner.
    owner, named, head = call.query("head").partition(":")
    pulls = [
        it
        for it in call.home.pulls
        if call.matches(base=it.base)
        and (
            not named or (it.head_repository.owner.login.lower(), it.head) == (owner.lower(), head)
        )
    ]
    return call.page(chosen(call, pulls), issue_shapes.listed_pull)


@endpoint("POST ~/pulls", WRITE, 201)
async def create_pull(call: Call) -> Json:
    home, new = call.home, call.parse(NewPull)
    call.require(home, "contents=read")
    if new.draft and home.free_plan and home.private:
        raise invalid("PullRequest", "Draft pull requests are not supported in this repository.")
    head, body = new.head.removeprefix(f"{home.owner.login}:"), within_limit(new.body, "Issue")
    pull = await call.actor.open_pull(home, head, new.title, body, base=new.base, draft=new.draft)
    return issue_shapes.pull(pull)


@endpoint("GET ~/pulls/{number}", "pull_requests=read; contents=read")
async def get_pull(call: Call) -> Json:
    shape = issue_shapes.pull(call.pull)
    call.pull.mergeable_asked = True
    return as_asked(call, shape)


@endpoint("PATCH ~/pulls/{number}", WRITE)
async def update_pull(call: Call) -> Json:
    wording = call.parse(Wording)
    within_limit(wording.body, "Issue")
    await call.actor.edit(call.pull, **wording.model_dump(exclude_unset=True))
    return issue_shapes.pull(call.pull)


@endpoint("GET ~/pulls/{number}/files", READ)
async def list_files(call: Call) -> list[Json]:
    pointers = shapes.links(call.pull.html_url, "blob raw contents")
    return call.page(call.pull.files[:3000], lambda file: file | pointers)


@endpoint("POST ~/pulls/{number}/requested_reviewers", WRITE, 201)
async def request_reviewers(call: Call) -> Json:
    pull, asked = call.pull, call.parse(Reviewers)
    named = [call.world.users.get(login.lower()) for login in asked.reviewers]
    users = [user for user in named if user and user.login in call.home.roles]
    if pull.user in named:
        raise Refused(422, "Review cannot be requested from pull request author.")
    # Without the `members` permission an App can see no team.
    if asked.team_reviewers or len(users) < len(named):
        raise Refused(422, "Reviews may only be requested from collaborators.")
    for user in users:
        if user not in pull.reviewers:
            pull.reviewers.append(user)
            who = {"requested_reviewer": shapes.user(user)}
            branches.tell_of_pull(call.world, pull, "review_requested", call.token.user, **who)
    return issue_shapes.listed_pull(pull)


@endpoint("GET ~/pulls/{number}/reviews", READ)
async def list_reviews(call: Call) -> list[Json]:
    pull = call.pull
    return call.page(pull.reviews, lambda it: as_asked(call, issue_shapes.review(it, pull)))


@endpoint("GET ~/pulls/{number}/reviews/{id}", READ)
async def get_review(call: Call) -> Json:
    return as_asked(call, issue_shapes.review(call.find(Review), call.pull))


def _comment(call: Call, it: ReviewComment) -> Json:
    return as_asked(call, issue_shapes.review_comment(it))


@endpoint("GET ~/pulls/{number}/reviews/{id}/comments", READ)
async def list_comments_of_review(call: Call) -> list[Json]:
    review = call.find(Review)
    comments = [it for it in call.pull.review_comments if it.review is review]
    return call.page(comments, lambda it: _comment(call, it))


@endpoint("GET ~/pulls/{number}/comments", READ)
async def list_review_comments(call: Call) -> list[Json]:
    return call.page(call.pull.review_comments, lambda it: _comment(call, it))


@endpoint("GET ~/pulls/comments/{id}", READ)
async def get_review_comment(call: Call) -> Json:
    return _comment(call, call.find(ReviewComment))


@endpoint("POST ~/pulls/{number}/comments/{id}/replies", WRITE, 201)
async def reply(call: Call) -> Json:
    to, body = call.find(ReviewComment), within_limit(call.parse(Text).body)
    if to.reply_to or to.pull is not call.pull:
        raise invalid("PullRequestReviewComment", "in_reply_to must be a thread's first comment")
    return issue_shapes.review_comment(await call.actor.reply(to, body))
