import asyncio

import pytest

from nightcrew.domain.errors import Halt
from nightcrew.domain.states import Reason
from nightcrew.sandbox.workspace import FileRefused
from nightcrew.settings import Resources
from tests.support.sandbox import sh


@pytest.fixture
def limited(make_workshop, make_sandboxes):
    async def make(**limits):
        await make_workshop()  # the snapshot is built without these limits
        sandboxes = await make_sandboxes(profiles={"small": Resources(**limits)})
        shop = await make_workshop(using=sandboxes, resources="small")
        return shop.open(shop.repo.head)

    return make


async def test_kills_for_memory_and_processes_are_named_and_the_sandbox_goes_on(limited):
    async with await limited(memory_mb=96, processes=40, cpus=1000) as box:
        result = await box.run("python -c 'b\"x\" * 2**29'", timeout_seconds=60)
        assert (result.killed_for, result.exit_code) == ("memory", 137)

        result = await box.run("for n in {1..80}; do sleep 600 & done; wait", timeout_seconds=60)
        assert (result.killed_for, result.timed_out) == ("processes", False)

        after = await box.run("echo fine | cat", timeout_seconds=60)
        assert (after.output, after.killed_for) == ("fine\n", None)


async def test_room_is_made_when_leftover_processes_use_up_the_limit(limited):
    fill = """
import os, time
if not os.fork():
    os.setsid()
    time.sleep(0.2)
    try:
        while os.fork():
            pass
    except OSError:
        open("full", "w").close()
    time.sleep(600)
"""
    async with await limited(processes=30) as box:
        await box.write("fill.py", fill.encode())
        await sh(box, "python fill.py")
        while True:
            try:
                await box.read("full")
                break
            except FileRefused:
                await asyncio.sleep(0.02)
        assert await sh(box, "echo fine | cat") == "fine\n"


async def test_a_kill_for_disk_is_named_and_leaves_a_chance_to_tidy(limited):
    async with await limited(disk_mb=8) as box:
        one_file = await box.run(
            "head -c 20M /dev/zero > big; s=$?; rm big; exit $s", timeout_seconds=60
        )
        assert one_file.killed_for == "disk"

        many = "for n in 1 2 3; do head -c 4M /dev/zero > part$n; done; sleep 600"
        assert (await box.run(many, timeout_seconds=60)).killed_for == "disk"
        await box.run("rm part*", timeout_seconds=60)
        assert await sh(box, "echo fine") == "fine\n"


async def test_a_sandbox_that_keeps_filling_the_disk_is_removed(limited):
    async def fill(box):
        for number in range(20):
            await box.run(
                f"head -c 1M /dev/zero | tee a{number} > b{number}; sleep 60", timeout_seconds=90
            )

    async with await limited(disk_mb=1) as box:
        with pytest.raises(Halt, match="disk limit of 1 MB") as halt:
            await fill(box)
    assert halt.value.reason is Reason.RESOURCE_LIMIT


async def test_a_sandbox_ends_at_its_lifetime(limited):
    async with await limited(lifetime_minutes=0.005) as box:
        with pytest.raises(Halt, match="lifetime"):
            await box.run("sleep 600", timeout_seconds=600)


async def test_an_unknown_profile_is_a_configuration_error(make_workshop):
    with pytest.raises(Halt, match="no resource profile named huge") as halt:
        await make_workshop(resources="huge")
    assert halt.value.reason is Reason.CONFIG_ERROR
    assert "default" in halt.value.config
