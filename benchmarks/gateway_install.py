"""The same pip and npm install, through a sandbox's gateway and directly, interleaved.

    .venv/bin/python benchmarks/gateway_install.py [--rounds 5]

Both sides run in the same image with no package cache. The direct side has the host's network and
trust store. This needs Docker and the installers' default registries.
"""

import argparse
import asyncio
import os
import ssl
import statistics
import subprocess
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import docker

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


async def ignore(_event):
    pass


async def empty_repository(home):
    path = home / "repository"
    subprocess.run(["git", "init", "--quiet", path], check=True)  # noqa: ASYNC221
    identity = ["-c", "user.name=maintainer", "-c", "user.email=maintainer@example.com"]
    commit = ["git", "-C", path, *identity, "commit", "--quiet", "--allow-empty", "-m", "Start"]
    subprocess.run(commit, check=True)  # noqa: ASYNC221
    mirror = await Mirrors(home / "mirrors").get("benchmark")
    return mirror, (await mirror.fetch(Remote(str(path)), ["HEAD"]))["HEAD"]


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


async def compare(sandboxes, client, mirror, commit, stack, rounds):
    environment = Environment(toolchains=(Toolchain(stack=stack),))
    image = await (await sandboxes.images()).ensure(environment, ignore)
    workshop = await sandboxes.workshop(
        mirror, commit, environment, job_id="benchmark", access=Access(), emit=ignore
    )
    command, rows = f'cd "$(mktemp -d)" && {INSTALLS[stack]}', []
    for _ in range(rounds + 1):
        direct = await asyncio.to_thread(directly, client, image, command)
        gateway, worker = await through_gateway(workshop, commit, command)
        rows.append((direct, gateway, gateway / direct, worker))
    rows = rows[1:]  # the first round warms the registry's caches
    direct, gateway, ratio, worker = map(statistics.median, zip(*rows, strict=True))
    ratios = sorted(row[2] for row in rows)
    print(
        f"{stack}: direct {direct:.2f} s, gateway {gateway:.2f} s, ratio {ratio:.2f}"
        f" ({ratios[0]:.2f} to {ratios[-1]:.2f}), worker CPU {worker:.2f} s,"
        f" {workshop.network_bytes / (rounds + 1) / 1e6:.0f} MB"
    )


async def main(stacks, rounds):
    with tempfile.TemporaryDirectory() as home, closing(docker.from_env()) as client:
        mirror, commit = await empty_repository(Path(home))
        async with Sandboxes(Settings(home=home, pool_size=0)) as sandboxes:
            try:
                for stack in stacks:
                    await compare(sandboxes, client, mirror, commit, stack, rounds)
            finally:
                await sandboxes.forget(mirror.id)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--stack", choices=INSTALLS, action="append")
    arguments = parser.parse_args()
    asyncio.run(main(arguments.stack or INSTALLS, arguments.rounds))
