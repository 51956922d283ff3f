"""Single-use containers whose only link to the world is one pipe."""
