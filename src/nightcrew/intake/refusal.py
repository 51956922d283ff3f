"""How intake says no."""


class Refusal(Exception):
    """A request that will not be queued. `message` tells the person what to change."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(f"{field}: {message}")
        self.field = field
        self.message = message
