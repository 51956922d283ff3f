"""The two ways in which any part can interrupt a job."""

from nightcrew.domain.states import Reason


class Halt(Exception):
    """The job cannot go on until a person acts.

    `detail` is one plain sentence. `output` is evidence, such as the end of a log, and `config`
    is a piece of agent.yml that would help. Both are shown as code.
    """

    def __init__(self, reason: Reason, detail: str, *, output: str = "", config: str = "") -> None:
        super().__init__(detail)
        self.reason = reason
        self.detail = detail
        self.output = output
        self.config = config


class Temporary(Exception):
    """Something outside failed in a way that may pass. The stage runs again after a back-off."""

    def __init__(self, detail: str, *, retry_after_seconds: float = 0) -> None:
        super().__init__(detail)
        self.detail = detail
        self.retry_after_seconds = retry_after_seconds
