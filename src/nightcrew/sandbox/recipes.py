"""What a sandbox image is made of, and the tag that follows from it."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cache, cached_property

from nightcrew.domain.environment import Environment, Toolchain
from nightcrew.repo.stacks.catalog import STACKS
from nightcrew.shipped_files import shipped


@dataclass(frozen=True)
class Recipe:
    """One folder of `images/`, built on another recipe or on an image that is already there."""

    name: str
    base: "Recipe | str"
    arguments: dict[str, str] = field(default_factory=dict)

    @cached_property
    def tag(self) -> str:
        base = self.base if isinstance(self.base, str) else self.base.tag
        digest = hashlib.sha256(json.dumps([base, self.arguments, _digest(self.name)]).encode())
        return f"nightcrew-{self.name}:{digest.hexdigest()[:16]}"

    @property
    def title(self) -> str:
        return " ".join([self.name, *self.arguments.values()])

    @property
    def origin(self) -> str:
        """The image at the bottom of it all."""
        return self.base if isinstance(self.base, str) else self.base.origin

    @property
    def remedy(self) -> str:
        """What to put in agent.yml if this cannot be built."""
        if stack := STACKS.get(self.name):
            return f"stack: {self.name}@{stack.default_version}  # or `image:` with your toolchain"
        return ""


def recipe_for(environment: Environment, base: str) -> Recipe:
    recipe = Recipe("runner", base)
    if environment.image is None:
        recipe = Recipe("tools", recipe)
        wanted = environment.toolchains or (Toolchain(stack="python"),)
        versions = {toolchain.stack: toolchain.version for toolchain in wanted}
        # A fixed order lets repositories with the same stacks share layers.
        for name, stack in STACKS.items():
            if name in versions:
                recipe = Recipe(name, recipe, {"VERSION": versions[name] or stack.default_version})
    if environment.harness:
        recipe = Recipe(environment.harness, recipe)
    if environment.packages:
        recipe = Recipe("packages", recipe, {"PACKAGES": " ".join(sorted(environment.packages))})
    return recipe


@cache
def build_files(name: str) -> dict[str, bytes]:
    images = shipped("images")
    paths = sorted([*images.iterdir(), *(images / name).iterdir()])
    return {path.name: path.read_bytes() for path in paths if path.is_file()}


@cache
def _digest(name: str) -> str:
    return hashlib.sha256(repr(build_files(name)).encode()).hexdigest()
