"""The same pip and npm install, through a sandbox's gateway and directly.

Both sides run in the same image with no package cache. The direct side has the host's network and
trust store. This needs Docker and the installers' default registries.
"""

import asyncio
import os
import ssl
import time
from contextlib import closing
from dataclasses import replace

import docker

from benchmarks.bench import ignore
from nightcrew.domain.environment import Environment, Toolchain
from nightcrew.repo.mirror import Remote
from nightcrew.repo.mirrors import Mirrors
from nightcrew.sandbox.sandboxes import Access, Sandboxes
from nightcrew.settings import Settings

INSTALLS = {
    "python": "python3 -m pip install --quiet --no-cache-dir --disable-pip-version-check"
    " --target . django==5.1.4 numpy==2.1.3 pytest==8.3.4 requests==2.32.3",
    "node": "npm install --silent --no-audit --no-fund --cache ./cache --prefix ."
    " eslint@9.17.0 express@4.21.2 jest@29.7.0 typescript@5.7.2",
}


async def through_gateway(workshop, commit, command):
    """Seconds, and the processor seconds that the worker spent."""
    async with workshop.open(commit) as box:
        box.gateway.rules = replace(box.gateway.rules, hosts=None)
        started, used = time.perf_counter(), time.process_time()
        result = await box.run(command, timeout_seconds=600)
        assert result.exit_code == 0, result.output
        return time.perf_counter() - started, time.process_time() - used


def directly(client, image, command):
    bundle = "/etc/benchmark-trust.pem"
    env = {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
    container = client.containers.run(
        image,
        entrypoint=["sleep", "900"],
        detach=True,
        user="1000",
        network_mode="host",
        volumes=[f"{ssl.get_default_verify_paths().cafile}:{bundle}:ro"],
        environment={**env, "PIP_CERT": bundle, "NODE_EXTRA_CA_CERTS": bundle},
    )
    try:
        started = time.perf_counter()
        status, output = container.exec_run(["bash", "-c", command])
        assert status == 0, output
        return time.perf_counter() - started
    finally:
        container.remove(force=True)


async def compare(bench, sandboxes, client, mirror, commit, stack):
    environment = Environment(toolchains=(Toolchain(stack=stack),))
    image = await (await sandboxes.images()).ensure(environment, ignore)
    workshop = await sandboxes.workshop(
        mirror, commit, environment, job_id="benchmark", access=Access(), emit=ignore
    )
    command = f'cd "$(mktemp -d)" && {INSTALLS[stack]}'
    await asyncio.to_thread(directly, client, image, command)  # warms the registry's caches
    for _ in bench.rounds:
        direct = await asyncio.to_thread(directly, client, image, command)
        gateway, worker = await through_gateway(workshop, commit, command)
        bench.figures.add_time(f"{stack}: directly", direct)
        bench.figures.add_time(f"{stack}: through the gateway", gateway)
        bench.figures.add(f"{stack}: ratio", gateway / direct)
        bench.figures.add_time(f"{stack}: the worker's processor time", worker)


async def measure(bench):
    home, source = bench.folder(), await bench.repository()
    mirror = await Mirrors(home / "mirrors").get("benchmark")
    (commit,) = (await mirror.fetch(Remote(str(source)), ["HEAD"])).values()
    with closing(docker.from_env()) as client:
        async with Sandboxes(Settings(home=home, pool_size=0)) as sandboxes:
            try:
                for stack in INSTALLS:
                    await compare(bench, sandboxes, client, mirror, commit, stack)
            finally:
                await sandboxes.forget(mirror.id)
