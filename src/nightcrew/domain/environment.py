"""How to run a repository: its configuration, with the gaps filled by detection."""

from pydantic import Field

from nightcrew.domain.value import Value


class Check(Value):
    name: str
    run: str
    paths: tuple[str, ...] = ()  # gitignore patterns; empty means always
    focused: str | None = None  # holds {files}
    ci_only: bool = False
    timeout_minutes: float = 30


class Service(Value):
    name: str
    image: str
    env: dict[str, str] = Field(default_factory=dict)
    ready: str | None = None


class Toolchain(Value):
    stack: str
    version: str | None = None


class Environment(Value):
    toolchains: tuple[Toolchain, ...] = ()
    image: str | None = None
    packages: tuple[str, ...] = ()
    setup: tuple[str, ...] = ()
    refresh: tuple[str, ...] = ()
    dependency_files: tuple[str, ...] = ()  # gitignore patterns; a change there reruns setup
    checks: tuple[Check, ...] = ()
    env: dict[str, str] = Field(default_factory=dict)
    services: tuple[Service, ...] = ()
    allowed_hosts: tuple[str, ...] = ()
    lfs: tuple[str, ...] = ()  # gitignore patterns of the LFS files whose content is needed
    resources: str = "default"
    harness: str | None = None  # an outside agent to install in the image, such as "pi"
