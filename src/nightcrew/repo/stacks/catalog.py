"""Every stack, by its name in agent.yml."""

from nightcrew.repo.stacks.python import PYTHON

STACKS = {stack.name: stack for stack in (PYTHON,)}
