"""Work that comes without an issue: from the HTTP API, the dashboard or a schedule."""

from typing import Annotated

from pydantic import ConfigDict, Field, StringConstraints

from nightcrew.domain.limits import Limits
from nightcrew.domain.value import Value

MAX_GOAL_CHARACTERS = 60_000

Name = Annotated[str, StringConstraints(min_length=1, max_length=255)]
Reviewer = Annotated[str, StringConstraints(pattern=r"^@?[\w-]{1,39}(/[\w.-]{1,100})?$")]
Label = Annotated[str, StringConstraints(min_length=1, max_length=50)]


class Task(Value):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    repository: Name = Field(description="As owner/name.")
    goal: str = Field(min_length=1, max_length=MAX_GOAL_CHARACTERS, description="What to do.")
    base_branch: Name | None = Field(None, description="By default, the default branch.")
    model: Name | None = Field(None, description="One of the models that the operator allows.")
    provider: Name | None = Field(None, description="Needed only where `model` leaves it open.")
    limits: Limits = Limits()
    reviewers: tuple[Reviewer, ...] = Field((), max_length=15, description="People or org/team.")
    labels: tuple[Label, ...] = Field((), max_length=100)
