"""The base of every immutable value."""

from pydantic import BaseModel, ConfigDict


class Value(BaseModel):
    # Building validators on first use keeps each command's start-up to the values that it needs.
    model_config = ConfigDict(frozen=True, defer_build=True)
