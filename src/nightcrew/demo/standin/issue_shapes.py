"""Issues, pull requests and what people write on them, as GitHub's JSON."""

from collections import Counter

from nightcrew.demo.standin import shapes
from nightcrew.demo.standin.shapes import dated, ids, links, user
from nightcrew.demo.standin.state import (
    Comment,
    Issue,
    IssueEvent,
    Json,
    Label,
    Post,
    PullRequest,
    Repository,
    Review,
    ReviewComment,
)

REACTIONS = ("+1", "-1", "laugh", "confused", "heart", "hooray", "rocket", "eyes")
_PULL_LINKS = "comments commits issue review_comment review_comments statuses"


def _written(post: Post, home: Repository) -> Json:
    # An App is not shown private membership, so even an admin reads as a contributor.
    association = "CONTRIBUTOR" if post.user.login in home.roles else "NONE"
    return {"user": user(post.user), "body": post.body, "author_association": association}


def _reactions(post: Post, url: str) -> Json:
    counts = Counter(reaction.content for reaction in post.reactions)
    totals = {"url": f"{url}/reactions", "total_count": len(post.reactions)}
    return {"reactions": totals | {name: counts[name] for name in REACTIONS}}


def _hrefs(url: str, names: str) -> Json:
    return {"_links": {name: {"href": url} for name in names.split()}}


def _url(it: Issue, kind: str = "issues") -> str:
    return f"{it.repository.api_url}/{kind}/{it.number}"


def label(it: Label, home: Repository) -> Json:
    unused = {"default": False, "archived_at": None, "archived_by": None}
    own = {"name": it.name, "color": it.color, "description": it.description}
    return ids(it) | own | unused | {"url": f"{home.api_url}/labels/{it.name}"}


def _subject(it: Issue) -> Json:
    return dated(it) | _written(it, it.repository) | {
        "number": it.number,
        "title": it.title,
        "state": it.state,
        "labels": [label(each, it.repository) for each in it.labels],
        "html_url": it.html_url,
        "closed_at": it.closed_at,
        "locked": False,
        "assignees": [],
        **dict.fromkeys(("assignee", "milestone", "active_lock_reason")),
    }  # fmt: skip


def issue(it: Issue) -> Json:
    url = _url(it)
    shape = _subject(it) | links(url, "labels comments events") | _reactions(it, url)
    shape |= {"url": url, "repository_url": it.repository.api_url, "comments": len(it.comments)}
    if isinstance(it, PullRequest):
        pointers = {"url": _url(it, "pulls"), "html_url": it.html_url}
        shape |= {"draft": it.draft, "pull_request": pointers | links(it.html_url, "diff patch")}
    return shape


def event(it: IssueEvent, of: Issue) -> Json:
    shape = ids(it) | {"actor": user(it.actor), "event": it.event, "created_at": it.created_at}
    shape |= dict.fromkeys(("commit_id", "commit_url", "performed_via_github_app"))
    if it.label:
        shape["label"] = {"name": it.label.name, "color": it.label.color}
    return shape | {"url": f"{of.repository.api_url}/issues/events/{it.id}"}


def comment(it: Comment) -> Json:
    home = it.issue.repository
    url = f"{home.api_url}/issues/comments/{it.id}"
    return dated(it) | _written(it, home) | _reactions(it, url) | {
        "url": url,
        "html_url": f"{it.issue.html_url}#issuecomment-{it.id}",
        "issue_url": _url(it.issue),
        "performed_via_github_app": None,
    }  # fmt: skip


def _side(home: Repository, ref: str, sha: str) -> Json:
    owner = {"label": f"{home.owner.login}:{ref}", "user": user(home.owner)}
    return owner | {"ref": ref, "sha": sha, "repo": shapes.repository(home)}


def listed_pull(it: PullRequest) -> Json:
    """The short form, in lists and in the webhooks of reviews."""
    url = _url(it, "pulls")
    pointers = links(url, f"{_PULL_LINKS} diff patch") | _hrefs(url, f"{_PULL_LINKS} html self")
    return _subject(it) | pointers | {
        "url": url,
        "head": _side(it.head_repository, it.head, it.head_sha),
        "base": _side(it.repository, it.base, it.base_sha),
        "draft": it.draft,
        "merged_at": it.closed_at if it.merged_by else None,
        "auto_merge": None,
        "requested_reviewers": [user(reviewer) for reviewer in it.reviewers],
        "requested_teams": [],
    }  # fmt: skip


def pull(it: PullRequest) -> Json:
    mergeable = it.mergeable if it.mergeable_asked and it.state == "open" else None
    return listed_pull(it) | {
        "merged": it.merged_by is not None,
        "merged_by": it.merged_by and user(it.merged_by),
        "mergeable": mergeable,
        "mergeable_state": {True: "clean", False: "dirty", None: "unknown"}[mergeable],
        "maintainer_can_modify": it.maintainer_can_modify,
        "comments": len(it.comments),
        "review_comments": len(it.review_comments),
        "commits": it.commits,
        "changed_files": len(it.files),
        "additions": sum(file["additions"] for file in it.files),
        "deletions": sum(file["deletions"] for file in it.files),
    }


def review(it: Review, of: PullRequest) -> Json:
    return ids(it) | _written(it, of.repository) | _hrefs(of.html_url, "html pull_request") | {
        "body": it.body or "",
        "state": it.state.upper(),
        "commit_id": it.commit,
        "submitted_at": it.created_at,
        "html_url": f"{of.html_url}#pullrequestreview-{it.id}",
        "pull_request_url": _url(of, "pulls"),
    }  # fmt: skip


def review_comment(it: ReviewComment) -> Json:
    home = it.pull.repository
    url = f"{home.api_url}/pulls/comments/{it.id}"
    shape = dated(it) | _written(it, home) | _reactions(it, url)
    if it.reply_to:
        shape["in_reply_to_id"] = it.reply_to.id
    return shape | _hrefs(url, "self html pull_request") | {
        "url": url,
        "html_url": f"{it.pull.html_url}#discussion_r{it.id}",
        "pull_request_url": _url(it.pull, "pulls"),
        "pull_request_review_id": it.review.id,
        "path": it.path,
        "diff_hunk": it.diff_hunk,
        "side": "RIGHT",
        **dict.fromkeys(("commit_id", "original_commit_id"), it.review.commit),
        **dict.fromkeys(("line", "original_line", "position", "original_position"), it.line),
        **dict.fromkeys(("start_line", "original_start_line", "start_side")),
    }  # fmt: skip
