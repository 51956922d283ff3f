"""Tokens billed for the same 40 steps of reading, searching, editing and running noisy tests.

The code is the installed copy of click. Each step needs one line of its result. Where an agent's
tool leaves that line out, the task is run again with a further step that fetches it, as a model
would have to. What repeats the start of an earlier request counts as read from the cache.
"""

import operator
import random
import re
import shlex
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import click
import orjson

from benchmarks import processes
from benchmarks.peers.install import PROGRAMS, installed
from nightcrew.demo.model import say

# The price of each kind of token, against fresh input's.
CACHE_READ, CACHE_WRITE, OUTPUT = 0.1, 1.25, 5
MESSAGE_TOKENS = 4  # role markers
THOUGHT = say("That narrows it down. Next I will look at how this value is produced and checked.")
TESTS = """\
import warnings

import pytest

from click.formatting import wrap_text

WIDTH = 78


@pytest.mark.parametrize("words", range(1, 401))
def test_wrapping(words):
    print(f"wrapping {words} words")
    if words % 40 == 0:
        warnings.warn(f"{words} words will need a pager", DeprecationWarning)
    text = wrap_text("x" * 79 if words == 173 else "word " * (1 + words % 15), WIDTH + 1)
    assert max(map(len, text.splitlines())) <= 78, "a line is too wide"
"""
SEARCHES = (
    *("wrap_text", "class .*Formatter", "max_content_width", "terminal_width", "def make_"),
    *("term_len", "write_dl", "HelpFormatter", "def get_help", "import ", "width", "def format_"),
)
WHOLE = ("formatting", "_textwrap", "exceptions", "globals", "parser", "utils", "decorators")
IN_PART = ("core", "core", "termui", "types", "core", "testing", "core", "_compat", "core")


class Step(NamedTuple):
    call: Callable  # from an agent to its reply
    needed: str = ""
    again: Callable | None = None


def _read(files, name, chance, *, whole):
    path = f"click/{name}.py"
    numbered = enumerate(files[path].splitlines(), 1)
    line, needed = chance.choice(
        [(n, m[0]) for n, t in numbered if (m := re.search(r"def \w+", t))]
    )

    def part(agent):
        return agent.read(path, max(1, line - 20), 60)

    return Step((lambda agent: agent.read(path)) if whole else part, needed, part)


def _search(files, pattern, chance):
    """What is needed is the name of one of the files that match."""
    path = chance.choice(
        [p for p in files if p.startswith("click/") and re.search(pattern, files[p])]
    )
    return Step(
        lambda agent: agent.search(pattern, "click"),
        path,
        lambda agent: agent.shell(f"grep -rlE --include='*.py' '{pattern}' click"),
    )


def _command(command, needed):
    narrowed = f"{command} | grep -F -C3 {shlex.quote(needed)}"
    return Step(lambda agent: agent.shell(command), needed, lambda agent: agent.shell(narrowed))


def _edit(old, new):
    return Step(lambda agent: agent.edit("test_wrapping.py", old, new))


def steps(files):
    chance = random.Random(0)
    looking = [_read(files, name, chance, whole=True) for name in WHOLE]
    looking += [_read(files, name, chance, whole=False) for name in IN_PART]
    looking += [_search(files, pattern, chance) for pattern in SEARCHES]
    looking += [
        _command(f"python -m pytest {how}", "a line is too wide") for how in ("-v", "-vs", "-q")
    ]
    chance.shuffle(looking)
    return [
        _command("ls -la . click", "formatting.py"),
        _command("python -m pytest -v", "a line is too wide"),
        *looking,
        _edit("WIDTH = 78", "WIDTH = 77"),
        _command("python -m pytest -v", "400 passed"),
        _edit("need a pager", "want a pager"),
        _command("python -m pytest -q", "400 passed"),
        _command("git --no-pager diff", "WIDTH = 77"),
        _command("python -m pytest -v", "400 passed"),
        _command("git status --short", "test_wrapping.py"),
    ]


async def run(bench, agent, source, calls):
    play = bench.play(*(THOUGHT + call(agent) for call in calls), agent.finish(), keep=True)
    await agent.work(play, source)
    return play


def _pieces(request):
    """The texts that a provider would read, in order: the tools, and then each message."""
    pieces = [orjson.dumps(request.body.get("tools", "")).decode()]
    for message in request.messages:
        content = message.get("content") or ""
        text = content if isinstance(content, str) else "".join(p["text"] for p in content)
        calls = [call["function"] for call in message.get("tool_calls") or ()]
        pieces.append("".join([text, *(call["name"] + call["arguments"] for call in calls)]))
    return pieces


def _shared(one, other):
    return len([*takewhile(bool, map(operator.eq, one, other))])


async def bill(play):
    prompts = [_pieces(request) for request, _ in play.exchanges]
    replies = ["".join([reply.text, *map("".join, reply.calls)]) for _, reply in play.exchanges]
    texts = list({*replies, *(piece for prompt in prompts for piece in prompt)})
    counter = (installed("mini-swe-agent") / "bin/python", PROGRAMS / "count_tokens.py")
    counts = orjson.loads(await processes.output(*counter, given=orjson.dumps(texts)))
    tokens = {text: count + MESSAGE_TOKENS for text, count in zip(texts, counts, strict=True)}
    read = written = 0
    for number, prompt in enumerate(prompts):
        shared = max((_shared(prompt, earlier) for earlier in prompts[:number]), default=0)
        read += sum(map(tokens.get, prompt[:shared]))
        written += sum(map(tokens.get, prompt[shared:]))
    output = sum(map(tokens.get, replies))
    return {
        "billed, in fresh input tokens": CACHE_READ * read
        + CACHE_WRITE * written
        + OUTPUT * output,
        "input tokens": read + written,
        "of those, cached": read,
    }


async def measure(bench):
    modules = sorted(Path(click.__file__).parent.glob("*.py"))
    files = {f"click/{path.name}": path.read_text() for path in modules}
    files |= {"test_wrapping.py": TESTS, ".gitignore": "__pycache__/\n"}
    source, plan = await bench.repository(files), steps(files)
    for agent in await bench.agents():
        play = await run(bench, agent, source, [step.call for step in plan])
        results = [request.news for request, _ in play.exchanges if "tools" in request.body][1:]
        calls = []
        for step, result in zip(plan, results, strict=True):
            calls += [step.call] if step.needed in result else [step.call, step.again]
        if len(calls) > len(plan):
            play = await run(bench, agent, source, calls)
        figures = {"further steps": len(calls) - len(plan), **await bill(play)}
        for name, value in figures.items():
            bench.figures.add(f"{agent.name}: {name}", value)
