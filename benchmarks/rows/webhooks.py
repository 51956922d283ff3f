"""Signed 12 KB webhooks a second on one core, of which one in twenty is a command.

The receiver has the first core to itself. wrk and Redis are on the last. Nothing takes the
commands off the queue, so their number there shows that none was dropped.
"""

import hmac
import os
import re
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import product

import orjson

from benchmarks import processes
from benchmarks.peers.install import PROGRAMS, TOOLCHAIN, installed
from nightcrew.demo.standin.server import StandIn
from nightcrew.store.queue import Lane, open_queue

BYTES, CONNECTIONS = 12_000, 64
MIXES = {"1 in 20 a command": 20, "all commands": 1}
LOAD = """
local requests, sent = {}, 0
function init(arguments)
  for number = 1, 2 do
    requests[number] = wrk.format("POST", nil, {
      ["Content-Type"] = "application/json", ["X-GitHub-Event"] = "issue_comment",
      ["X-GitHub-Delivery"] = "delivery", ["X-Hub-Signature-256"] = arguments[2 * number],
    }, arguments[2 * number - 1])
  end
  every = tonumber(arguments[5])
end
function request()
  sent = sent + 1
  return requests[sent % every == 0 and 2 or 1]
end
"""


def on_core(index):
    return ("taskset", "--cpu-list", sorted(os.sched_getaffinity(0))[index])


async def signed_comments(github):
    """A remark and a command, each followed by its signature. Links make up the size."""
    issue = await github.maintainer.open_issue(
        await github.create_repository(), "A bug", "It fails."
    )
    signed = []
    for text in ("I see this too.", "/agent mend this"):
        await github.maintainer.comment(issue, text)
        await github.settled()
        payload = orjson.loads(github.deliveries[-1].body)
        while len(body := orjson.dumps(payload)) < BYTES:
            payload["repository"][f"more{len(body)}_url"] = issue.html_url
        digest = hmac.digest(github.app.webhook_secret.encode(), body, "sha256")
        signed += [body.decode(), f"sha256={digest.hex()}"]
    return signed


@asynccontextmanager
async def redis(bench):
    port, env = processes.free_port(), processes.variables(bench.folder())
    argv = ("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "")
    async with processes.running(*on_core(-1), *argv, env=env) as process:
        await processes.listening(port, process)
        yield f"redis://127.0.0.1:{port}"


def receivers(bench, github, redis_url):
    """By name: the command, its variables, and the Redis command that counts its queue."""
    own = github.variables() | {"REDIS_URL": redis_url}
    yield "Nightcrew", (processes.NIGHTCREW, "web"), own, ("ZCARD", Lane.SHORT.value)
    if "probot" in bench.options.peers:
        app = {
            name: own[f"NIGHTCREW_GITHUB_{name}"]
            for name in ("APP_ID", "PRIVATE_KEY", "WEBHOOK_SECRET")
        }
        app |= {"HOST": "127.0.0.1", "WEBHOOK_PATH": "/webhook", "QUEUE_URL": redis_url}
        app |= {"GHE_HOST": github.url.removeprefix("http://"), "GHE_PROTOCOL": "http"}
        app |= {"NODE_ENV": "production", "LOG_LEVEL": "warn"}
        app["NODE_PATH"] = str(installed("probot") / "node_modules")
        argv = (TOOLCHAIN / "bin/node", PROGRAMS / "probot.cjs")
        yield "Probot with BullMQ", argv, app, ("LLEN", "bull:intake:wait")


async def load(bench, port, comments, every, seconds):
    script = bench.folder() / "load.lua"
    script.write_text(LOAD)
    options = ("-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "-s", script)
    url = f"http://127.0.0.1:{port}/webhook"
    said = await processes.output(*on_core(-1), "wrk", *options, url, "--", *comments, every)
    if "Non-2xx" in said:
        raise RuntimeError(said)
    count, rate = re.search(r"(?s)(\d+) requests in.*Requests/sec:\s*([\d.]+)", said).groups()
    return int(count), float(rate)


async def measure(bench):
    async with AsyncExitStack() as stack:
        enter, running = stack.enter_async_context, []
        github, redis_url = await enter(StandIn(bench.folder())), await enter(redis(bench))
        queue, comments = await enter(open_queue(redis_url)), await signed_comments(github)
        for name, argv, variables, queued in receivers(bench, github, redis_url):
            port = processes.free_port()
            env = processes.variables(bench.folder(), **variables, PORT=str(port))
            process = await enter(processes.running(*on_core(0), *argv, env=env))
            await processes.listening(port, process)
            await load(
                bench, port, comments, 20, bench.size(3, 1)
            )  # lets Node compile its hot paths
            running.append((name, port, process.pid, queued))
        for _, (mix, every), (name, port, pid, queued) in product(
            bench.rounds, MIXES.items(), running
        ):
            stored, used = await queue.redis.execute_command(*queued), processes.cpu_seconds(pid)
            count, rate = await load(bench, port, comments, every, bench.size(2, 1))
            used = processes.cpu_seconds(pid) - used
            if await queue.redis.execute_command(*queued) - stored < count / every - CONNECTIONS:
                raise RuntimeError(f"{name} did not queue every command.")
            bench.figures.add(f"{name}, {mix}", rate, "a second")
            bench.figures.add(f"{name}, {mix}: processor time each", 1e6 * used / count, "µs")
