"""A repository elsewhere: how git reaches it, and what its refusals mean."""

import os
import re
from base64 import b64encode
from dataclasses import dataclass, field
from typing import Literal

from nightcrew.domain.errors import Halt, Temporary
from nightcrew.domain.states import Reason
from nightcrew.repo.git import Git, Result, failure

Rejection = Literal["moved", "workflow", "protected", "secret", "rules", "denied"]

_NETWORK_VARIABLE = re.compile(r"(?i:(https?|all|no)_proxy)|SSL_CERT_(FILE|DIR)|GIT_SSL_CA\w+")
_UNAUTHORISED = r"(returned error:|HTTP) 401|Authentication failed|could not read Username"
_LASTING = r"(returned error:|HTTP) 4(?!01|08|29)\d\d"
_PASSING = (
    r"unable to access|RPC failed|early EOF|unexpected disconnect|Internal Server Error"
    r"|expected flush after ref listing|fatal error in commit_refs|Unable to determine if workflow"
)
# In order: a refused secret is also a rule violation.
_REJECTIONS: dict[Rejection, str] = {
    "workflow": r"refusing to allow .* to create or update workflow",
    "secret": r"Push cannot contain secrets",
    "rules": r"GH013|repository rule violations",
    "protected": r"GH006|protected branch hook declined|branch is currently checked out",
    "denied": r"Permission to .* denied|\(permission denied\)|returned error: 403|HTTP 403",
    "moved": r"\((fetch first|non-fast-forward)\)|but expected|reference already exists",
}


@dataclass(frozen=True)
class Remote:
    url: str  # http(s), or the path of a local repository
    token: str | None = field(default=None, repr=False)

    @property
    def local(self) -> bool:
        return not self.url.startswith(("https://", "http://"))

    @property
    def location(self) -> str:
        return self.url if "://" in self.url else os.path.abspath(self.url)

    @property
    def authorization(self) -> str | None:
        return self.token and "Basic " + b64encode(f"x-access-token:{self.token}".encode()).decode()

    def connect(self, git: Git) -> Git:
        """Git with the machine's proxy and trust store, and the token in its environment alone."""
        env = {name: os.environ[name] for name in os.environ if _NETWORK_VARIABLE.fullmatch(name)}
        if bundle := env.get("SSL_CERT_FILE"):
            env.setdefault("GIT_SSL_CAINFO", bundle)
        if self.authorization:
            env["GIT_CONFIG_COUNT"] = "1"
            env["GIT_CONFIG_KEY_0"] = "http.extraHeader"
            env["GIT_CONFIG_VALUE_0"] = f"Authorization: {self.authorization}"
        return git.using(**env)

    def failure(self, command: str, result: Result) -> Halt | Temporary:
        said = self._said(result)
        if re.search(r"not our ref|unadvertised object", said):
            return UnknownCommit(f"{self.url} does not have the commit: {said[-500:]}")
        if self._may_pass(said):
            return Temporary(f"git {command} could not reach {self.url}: {said[-500:]}")
        return failure(f"{command} of {self.url}", result._replace(errors=said))

    def push_failure(self, result: Result) -> Halt | Temporary:
        said = self._said(result)
        for kind, pattern in _REJECTIONS.items():
            if re.search(pattern, said):
                return PushRejected(kind, said)
        if "[remote rejected]" in said and not self._may_pass(said):
            return PushRejected("rules", said)
        return self.failure("push", result)

    def _may_pass(self, said: str) -> bool:
        if re.search(_UNAUTHORISED, said):
            return bool(self.token)  # the next attempt gets a fresh one
        return bool(re.search(_PASSING, said)) and not re.search(_LASTING, said)

    def _said(self, result: Result) -> str:
        said = f"{result.errors}\n{result.text}".strip()
        for secret in filter(None, (self.authorization, self.token)):
            said = said.replace(secret, "[redacted]")
        return said


class UnknownCommit(Temporary):
    """Just after a push, some of GitHub's replicas may not have the commit yet."""


class PushRejected(Halt):
    def __init__(self, kind: Rejection, message: str) -> None:
        reason = Reason.HEAD_MOVED if kind == "moved" else Reason.PUSH_REFUSED
        super().__init__(reason, f"The push was rejected ({kind}).", output=message)
        self.kind = kind
        self.message = message
