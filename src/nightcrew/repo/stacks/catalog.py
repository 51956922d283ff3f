"""Every stack, by its name in agent.yml."""

import re

from nightcrew.domain.environment import Toolchain
from nightcrew.repo.spelling import nearest
from nightcrew.repo.stacks.dotnet import DOTNET
from nightcrew.repo.stacks.go import GO
from nightcrew.repo.stacks.java import JAVA
from nightcrew.repo.stacks.node import NODE
from nightcrew.repo.stacks.python import PYTHON
from nightcrew.repo.stacks.ruby import RUBY
from nightcrew.repo.stacks.rust import RUST

STACKS = {stack.name: stack for stack in (PYTHON, NODE, GO, RUBY, JAVA, DOTNET, RUST)}


def parse_toolchain(written: str) -> Toolchain:
    """Read `node` or `node@22`."""
    parts = re.fullmatch(r"([a-z]+)(?:[@: ]v?(\d{1,4}(?:\.\d{1,4}){0,2}))?", written.lower(), re.A)
    if not parts or parts[1] not in STACKS:
        name = parts[1] if parts else written
        raise ValueError(f"must be a stack, as in node or node@22. {nearest(name, STACKS)}")
    return Toolchain(stack=parts[1], version=parts[2])
