"""Finds out whether this host can run sandboxes, and says how to mend it."""

from typing import NamedTuple

from nightcrew.domain.environment import Environment
from nightcrew.domain.errors import Halt, Temporary
from nightcrew.sandbox.containers import Containers
from nightcrew.sandbox.engine import ImageGone
from nightcrew.sandbox.recipes import recipe_for
from nightcrew.settings import Resources, Settings

_LIMITS = {"MemoryLimit": "memory", "PidsLimit": "processes", "CpuCfsQuota": "CPU"}
_NO_ENGINE = "Start Docker, and check DOCKER_HOST and that this user may open its socket."
_NO_LIMITS = "Enable those cgroup controllers, or delegate them to a rootless engine."
_NO_SANDBOX = "Check NIGHTCREW_SANDBOX_RUNTIME and NIGHTCREW_PROFILES against the engine."


class Probe(NamedTuple):
    name: str
    ok: bool
    detail: str
    remedy: str = ""


async def probe(containers: Containers, settings: Settings, resources: Resources) -> list[Probe]:
    try:
        info = await containers.engine.info()
    except (Temporary, Halt) as fault:
        return [Probe("Docker", False, fault.detail, _NO_ENGINE)]
    limits = Probe("Sandbox limits", True, "Memory, processes and CPU can be limited.")
    if missing := ", ".join(name for key, name in _LIMITS.items() if info.get(key) is False):
        limits = Probe(limits.name, False, f"The engine cannot limit {missing}.", _NO_LIMITS)
    engine = Probe("Docker", True, f"Engine {info['ServerVersion']} answers.")
    return [engine, limits, await _try_sandbox(containers, settings, resources)]


async def _try_sandbox(containers: Containers, settings: Settings, resources: Resources) -> Probe:
    image = recipe_for(Environment(), settings.base_image).tag
    try:
        containers.discard(await containers.start(image, resources))
    except ImageGone:
        return Probe("Sandbox", True, "Not tried: the first job builds the image.")
    except Halt as halt:
        return Probe("Sandbox", False, f"{halt.detail} {halt.output}".strip(), _NO_SANDBOX)
    except Temporary as fault:
        return Probe("Sandbox", False, fault.detail, _NO_SANDBOX)
    return Probe("Sandbox", True, "A sandbox starts and its runner answers.")
