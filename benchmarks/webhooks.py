"""Webhooks a second through the receiver: 12 KB comments, one in twenty a command.

    python benchmarks/webhooks.py [COUNT]

The receiver runs in its own uvicorn process with a real Redis. The figure for one core divides by
that process's CPU time, so that it does not depend on how fast this load generator is.
"""

import asyncio
import hmac
import json
import multiprocessing
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import uvicorn
import uvloop

from nightcrew.store.queue import open_queue
from nightcrew.web.receiver import Receiver

SECRET = "benchmark"
CONNECTIONS = 50


def request(text):
    links = {f"link_{n}_url": f"https://api.example/repos/acme/widgets/{n}" for n in range(48)}
    user = {"id": 1, "login": "maintainer", "type": "User"}
    payload = {
        "action": "created",
        "installation": {"id": 1},
        "sender": user | links,
        "repository": {"id": 2, "full_name": "acme/widgets"} | links,
        "issue": {"number": 3, "title": "A bug", "user": user} | links,
        "comment": {"id": 4, "body": text, "user": user} | links,
    }
    body = json.dumps(payload).encode()
    signature = hmac.digest(SECRET.encode(), body, "sha256").hex()
    head = (
        f"POST /webhook HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
        "Content-Type: application/json\r\nX-GitHub-Event: issue_comment\r\n"
        f"X-GitHub-Delivery: guid\r\nX-Hub-Signature-256: sha256={signature}\r\n\r\n"
    )
    return head.encode() + body


def serve(listener, redis_url, pipe):
    async def secret():
        return SECRET

    async def run():
        async with open_queue(redis_url) as queue:
            asyncio.get_running_loop().add_reader(pipe, lambda: pipe.send(clock(pipe.recv())))
            config = uvicorn.Config(Receiver(secret, queue), lifespan="off", log_level="error")
            await uvicorn.Server(config).serve([listener])

    def clock(_question):
        return time.process_time()

    uvloop.run(run())


async def load(address, count):
    mix = [(request("/agent fix this"), b"202")] + [(request("Thanks, merged."), b"200")] * 19

    async def connection(offset):
        reader, writer = await asyncio.open_connection(*address)
        for number in range(offset, offset + count // CONNECTIONS):
            data, status = mix[number % len(mix)]
            writer.write(data)
            head = await reader.readuntil(b"\r\n\r\n")
            assert head[9:12] == status, head
            await reader.readuntil(b".")
        writer.close()

    await asyncio.gather(*map(connection, range(CONNECTIONS)))


def measure(redis_url, count):
    ours, theirs = multiprocessing.Pipe()

    def cpu_seconds():
        ours.send(None)
        return ours.recv()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = multiprocessing.Process(target=serve, args=(listener, redis_url, theirs))
        server.start()
        try:
            uvloop.run(load(listener.getsockname(), 1000))
            cpu, start = cpu_seconds(), time.perf_counter()
            uvloop.run(load(listener.getsockname(), count))
            cpu, seconds = cpu_seconds() - cpu, time.perf_counter() - start
        finally:
            server.kill()
    print(f"{count:,} webhooks of {len(request('')):,} bytes")
    print(f"{count / seconds:,.0f} a second by the clock; {count / cpu:,.0f} a second of one core")


def main():
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "redis")
        command = ["redis-server", "--port", "0", "--unixsocket", path, "--save", ""]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as redis:
            try:
                while not path.exists() and redis.poll() is None:
                    time.sleep(0.01)
                measure(f"unix://{path}", int(sys.argv[1]) if sys.argv[1:] else 20_000)
            finally:
                redis.terminate()


if __name__ == "__main__":
    main()
