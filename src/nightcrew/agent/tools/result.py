"""What a tool gives back."""

from dataclasses import dataclass

from nightcrew.domain.outcome import Outcome


class Mistake(Exception):
    """A call cannot be carried out. The message tells the model what to do differently."""


@dataclass(frozen=True)
class Result:
    text: str
    failed: bool = False
    changed: bool = False  # it may have changed files in the sandbox
    mentions: str = ""  # text that names the paths it worked on
    unique: str = ""  # a piece of `text` that differs each time, such as the path of a log
    outcome: Outcome | None = None

    @property
    def gist(self) -> str:
        return self.text.replace(self.unique, "")
