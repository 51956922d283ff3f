"""Anything in the sandbox can write to pi's stdout, so a program of our own plays it here."""

import json
from contextlib import asynccontextmanager

import pytest

from nightcrew.agent.harness.pi import Pi
from nightcrew.domain.errors import Halt
from tests.support.model import FILES


@pytest.fixture
async def saying(make_workshop):
    shop = await make_workshop(FILES)

    @asynccontextmanager
    async def say(*records):
        async with shop.open(shop.repo.head) as box:
            await box.write("records", "\n".join(map(json.dumps, records)).encode())
            async with await box.spawn(["cat", "records"]) as process:
                yield Pi(process, None).activity()

    return say


async def test_answers_that_nobody_asked_for_do_not_pile_up(saying):
    answer = {"type": "response", "command": "get_entries", "data": {"entries": [{"id": "1"}]}}
    async with saying(answer, answer, {"type": "agent_settled"}) as activity:
        with pytest.raises(Halt, match="not asked"):
            await anext(activity)


async def test_little_is_kept_of_a_huge_call_and_its_end_still_matches(saying):
    huge = "x" * 1_000_000
    call = {"toolCallId": huge, "toolName": huge, "args": {"command": huge}}
    start, end = ({"type": f"tool_execution_{edge}", **call} for edge in ("start", "end"))
    async with saying(start, end) as activity:
        started, ended = await anext(activity), await anext(activity)
    assert len(str(started)) < 1000
    assert started.id == ended.id
