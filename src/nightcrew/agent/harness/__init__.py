"""Other agents, run inside the sandbox."""
