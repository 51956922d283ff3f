"""Plain HTTP and plain git, so that these tests owe nothing to Nightcrew's own client."""

import asyncio
import base64
import subprocess
import time

import httpx
import jwt
import pytest

from tests.support.git import ENV


@pytest.fixture
async def repo(standin):
    return await standin.create_repository("acme/widgets", {"app.py": "one\ntwo\n"})


@pytest.fixture
async def http(standin):
    async with httpx.AsyncClient(base_url=standin.api_url, trust_env=False, verify=False) as client:
        yield client


@pytest.fixture
async def api(standin, repo):
    """Requests relative to `repo`, with a token for it."""
    headers = {"authorization": f"Bearer {standin.token(repo)}"}
    options = {"base_url": repo.api_url, "trust_env": False, "verify": False}
    async with httpx.AsyncClient(headers=headers, **options) as client:
        yield client


@pytest.fixture
def as_app(standin):
    def headers(**claims):
        now, key = int(time.time()), standin.variables()["NIGHTCREW_GITHUB_PRIVATE_KEY"]
        claims = {"iat": now - 60, "exp": now + 540, "iss": standin.app.client_id} | claims
        return {"authorization": f"Bearer {jwt.encode(claims, key, 'RS256')}"}

    return headers


@pytest.fixture
async def pull(standin, repo):
    await standin.maintainer.push(repo, "fix/日本語", {"app.py": "one\n2\n"})
    return await standin.maintainer.open_pull(repo, "fix/日本語", draft=True)


@pytest.fixture
def shell(tmp_path):
    """Runs a script whose git has the token, and gives its exit code and output."""

    async def run(script, token):
        basic = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        config = f"'http.extraHeader=Authorization: Basic {basic}'"
        env = ENV | {"GIT_TERMINAL_PROMPT": "0", "GIT_CONFIG_PARAMETERS": config}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        command = ["bash", "-ec", script]
        done = await asyncio.to_thread(subprocess.run, command, cwd=tmp_path, env=env, **options)
        return done.returncode, done.stdout

    return run
