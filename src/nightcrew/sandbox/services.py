"""Starts a service on a sandbox's loopback, and waits until it is ready."""

import asyncio
import time
from contextlib import AsyncExitStack, suppress

from nightcrew.domain.environment import Service
from nightcrew.domain.errors import Halt, Temporary
from nightcrew.domain.states import Reason
from nightcrew.redact import redact
from nightcrew.sandbox.containers import Container, Containers
from nightcrew.sandbox.pipe import container_output
from nightcrew.sandbox.workspace import Workspace

READY_SECONDS = 120
PORT_SECONDS = 15  # the service may have been told to use another port than its image names
POLL_SECONDS = 0.1
LOG_BYTES = 4000


async def start_service(
    containers: Containers,
    sandbox: Container,
    box: Workspace,
    service: Service,
    image: str,
    cleanup: AsyncExitStack,
) -> None:
    name, reader, writer = await containers.start_service(sandbox, service, image)
    log = bytearray()
    running = asyncio.create_task(_keep_end(reader, log))
    cleanup.push_async_callback(asyncio.wait, [running])
    cleanup.callback(writer.transport.abort)

    async def ready() -> bool:
        with suppress(Temporary):  # as when it has just stopped
            command = ["sh", "-c", service.ready or ""]
            return not service.ready or (await containers.engine.execute(name, command))[0] == 0
        return False

    # PostgreSQL's image says that it is ready while it still listens on a Unix socket alone.
    ports = await containers.engine.exposed_ports(image)
    probe = " || ".join(f": </dev/tcp/127.0.0.1/{port}" for port in ports) or ":"
    started = time.monotonic()
    while not running.done() and (waited := time.monotonic() - started) < READY_SECONDS:
        listening = (await box.run(probe, timeout_seconds=5)).exit_code == 0
        if (listening or waited > PORT_SECONDS) and await ready():
            return
        await asyncio.wait([running], timeout=POLL_SECONDS)
    await box.run(":", timeout_seconds=5)  # raises if it is the sandbox or the engine that died
    problem = "stopped" if running.done() else f"was not ready after {READY_SECONDS} seconds"
    detail = f"The service {service.name} {problem}."
    raise Halt(Reason.SETUP_FAILED, detail, output=redact(log.decode(errors="replace")))


async def _keep_end(reader: asyncio.StreamReader, log: bytearray) -> None:
    async for _, data in container_output(reader):
        log += data
        del log[:-LOG_BYTES]
