"""Accounts, repositories and commits as GitHub's JSON."""

from typing import Any

import orjson

from nightcrew.demo.standin.state import App, Commit, Installation, Json, Record, Repository, User

_USER_LINKS = (
    "avatar events followers following gists organizations received_events repos starred "
    "subscriptions"
)
_REPOSITORY_LINKS = (
    "archive assignees blobs branches collaborators comments commits compare contents contributors "
    "deployments downloads events forks git git_commits git_refs git_tags hooks issue_comment "
    "issue_events issues keys labels languages merges milestones notifications pulls releases ssh "
    "stargazers statuses subscribers subscription svn tags teams trees"
)
_REPOSITORY_FILLER = {
    **dict.fromkeys(("description", "homepage", "language", "license", "mirror_url")),
    **dict.fromkeys(("forks", "forks_count", "open_issues", "open_issues_count", "size"), 0),
    **dict.fromkeys(("stargazers_count", "watchers", "watchers_count"), 0),
    **dict.fromkeys(
        ("disabled", "has_discussions", "has_pages", "has_projects", "has_wiki"), False
    ),
    "has_issues": True,
    "topics": (),
}


def encode(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_UTC_Z)


def links(url: str, names: str) -> Json:
    """Links that the schemas require and nobody follows."""
    return {f"{name}_url": f"{url}/{name}" for name in names.split()}


def ids(record: Record) -> Json:
    return {"id": record.id, "node_id": record.node_id}


def dated(record: Record) -> Json:
    return ids(record) | {"created_at": record.created_at, "updated_at": record.updated_at}


def user(it: User) -> Json:
    url = f"{it.site}/api/v3/users/{it.login}"
    return ids(it) | links(url, _USER_LINKS) | {
        "login": it.login,
        "type": it.type,
        "url": url,
        "html_url": f"{it.site}/{it.login}",
        "gravatar_id": "",
        "site_admin": False,
    }  # fmt: skip


def profile(it: User) -> Json:
    blank = dict.fromkeys(("name", "company", "blog", "location", "email", "hireable", "bio"))
    counts = dict.fromkeys(("public_repos", "public_gists", "followers", "following"), 0)
    return user(it) | dated(it) | blank | counts


def app(it: App) -> Json:
    return dated(it) | {
        "slug": it.slug,
        "name": it.name,
        "client_id": it.client_id,
        "owner": user(it.owner),
        "description": it.manifest.get("description"),
        "external_url": it.manifest.get("url", it.owner.site),
        "html_url": f"{it.owner.site}/apps/{it.slug}",
        "permissions": it.manifest.get("default_permissions", {}),
        "events": it.manifest.get("default_events", []),
    }


def installation(it: Installation, of: App) -> Json:
    site = it.account.site
    return dated(it) | {
        "account": user(it.account),
        "app_id": of.id,
        "app_slug": of.slug,
        "target_id": it.account.id,
        "target_type": it.account.type,
        "permissions": it.permissions,
        "events": of.manifest.get("default_events", []),
        "repository_selection": "selected",
        "access_tokens_url": f"{site}/api/v3/app/installations/{it.id}/access_tokens",
        "repositories_url": f"{site}/api/v3/installation/repositories",
        "html_url": f"{site}/settings/installations/{it.id}",
        "single_file_name": None,
        "suspended_at": it.suspended_at,
        "suspended_by": user(it.account) if it.suspended_at else None,
    }


def repository_name(it: Repository) -> Json:
    return ids(it) | {"name": it.name, "full_name": it.full_name, "private": it.private}


def repository(it: Repository) -> Json:
    common = dated(it) | repository_name(it) | links(it.api_url, _REPOSITORY_LINKS)
    return common | _REPOSITORY_FILLER | {
        "owner": user(it.owner),
        "visibility": "private" if it.private else "public",
        "fork": it.parent is not None,
        "archived": it.archived,
        "default_branch": it.default_branch,
        "url": it.api_url,
        "html_url": it.html_url,
        "clone_url": f"{it.html_url}.git",
        "pushed_at": it.updated_at,
    }  # fmt: skip


def simple_commit(it: Commit) -> Json:
    return {
        "id": it.sha,
        "tree_id": it.tree,
        "message": it.message,
        "timestamp": it.committer["date"],
        "author": {key: it.author[key] for key in ("name", "email")},
        "committer": {key: it.committer[key] for key in ("name", "email")},
    }


def _pointer(home: Repository, sha: str) -> Json:
    url, html_url = f"{home.api_url}/commits/{sha}", f"{home.html_url}/commit/{sha}"
    return {"sha": sha, "url": url, "html_url": html_url}


def git_commit(it: Commit, home: Repository, signed: bool) -> Json:
    unknown = dict.fromkeys(("signature", "payload", "verified_at"))
    return _pointer(home, it.sha) | {
        "node_id": f"Commit_{it.sha}",
        "author": it.author,
        "committer": it.committer,
        "message": it.message,
        "tree": {"sha": it.tree, "url": f"{home.api_url}/git/trees/{it.tree}"},
        "parents": [_pointer(home, parent) for parent in it.parents],
        "verification": unknown | {"verified": signed, "reason": "valid" if signed else "unsigned"},
    }


def commit(it: Commit, home: Repository, signed: bool) -> Json:
    inner = git_commit(it, home, signed)
    outer = {key: inner.pop(key) for key in ("sha", "node_id", "html_url", "parents")}
    people = {"author": None, "committer": None, "commit": inner | {"comment_count": 0}}
    return outer | people | links(inner["url"], "comments") | {"url": inner["url"]}
