"""The tools that the built-in agent can call."""
