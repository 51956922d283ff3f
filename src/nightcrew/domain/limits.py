"""How much one job may use."""

from pydantic import ConfigDict, Field

from nightcrew.domain.value import Value


class Limits(Value):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    timeout_minutes: float = Field(30, gt=0, description="The agent's working time in a round.")
    max_iterations: int = Field(150, gt=0, description="Model calls in a round.")
    max_cost_usd: float = Field(5, gt=0, description="Model spend over all of a job's rounds.")
    validation_attempts: int = Field(3, gt=0, description="Verifications that a push may take.")
    ci_retries: int = Field(3, ge=0, description="Fixes for red CI in a round.")
    ci_timeout_minutes: float = Field(120, gt=0, description="How long to wait for CI.")

    def over(self, defaults: "Limits") -> "Limits":
        """Take from `defaults` each limit that was not given here."""
        return defaults.model_copy(update=self.model_dump(exclude_unset=True))

    def beyond(self, ceilings: "Limits") -> dict[str, float]:
        """The ceiling of each limit that passes it."""
        return {name: most for name, most in ceilings if getattr(self, name) > most}

    def within(self, ceilings: "Limits") -> "Limits":
        return self.model_copy(update=self.beyond(ceilings))
