"""How GitHub says no."""

from nightcrew.domain.errors import Halt
from nightcrew.domain.states import Reason
from nightcrew.redact import redact


class GitHubError(Halt):
    """GitHub refused a request, and would refuse it again. Uncaught, it ends the job."""

    def __init__(self, status: int, message: str) -> None:
        self.status = status
        self.message = redact(message)
        super().__init__(Reason.REPOSITORY_ERROR, f"GitHub answered {status}: {self.message}")

    @property
    def missing(self) -> bool:
        """Whether the thing is gone, or hidden from us: GitHub does not tell the two apart."""
        return self.status in (404, 410)

    def says(self, words: str) -> bool:
        return words.lower() in self.message.lower()
