"""The tool that ends a turn."""

from typing import ClassVar

from pydantic import Field

from nightcrew.agent.scrub import scrub_json
from nightcrew.agent.tools.tool import Arguments
from nightcrew.domain.outcome import Outcome


class Finish(Arguments):
    """End your turn and hand the work over for checking and review."""

    name: ClassVar = "finish"
    title: str = Field(description="The commit subject and pull request title")
    summary: str = Field(description="For the reviewer: what was wrong, what you changed and why")
    limitations: str = Field("", description="What is left undone or untested")
    question: str = Field("", description="Only if you cannot go on without an answer")
    replies: dict[str, str] = Field({}, description="A reply to each review thread, by its number")

    @property
    def outcome(self) -> Outcome:
        return Outcome.model_validate(scrub_json(self.model_dump()))
