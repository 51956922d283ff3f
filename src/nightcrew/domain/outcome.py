"""What the agent says when its turn ends. These are claims; a verification holds the facts."""

from pydantic import Field

from nightcrew.domain.value import Value


class Outcome(Value):
    title: str = ""  # empty when the turn ended with a plain reply
    summary: str = ""
    limitations: str = ""
    question: str = ""  # set when the agent cannot go on without an answer
    replies: dict[str, str] = Field(default_factory=dict)  # by review thread number
