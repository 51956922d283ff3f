import asyncio

import pytest

from nightcrew.sandbox.workspace import FileRefused
from tests.support.sandbox import sh, until

SLEEPERS = "grep -lsa '^sleep.98765' /proc/[0-9]*/cmdline | wc -l"


async def test_a_command_gives_its_status_and_merged_output(box):
    result = await box.run(
        "pwd; echo oops >&2; echo $X; exit 3", timeout_seconds=30, env={"X": "é"}
    )
    assert (result.exit_code, result.output) == (3, "/workspace\noops\né\n")
    assert (result.timed_out, result.killed_for, result.log_path) == (False, None, None)

    assert await sh(box, "cat; read line || echo no input") == "no input\n"
    assert await sh(box, r"printf 'a\xffb'") == "a\ufffdb"
    assert await sh(box, r"printf '\e[31mred\e[0m\n1%%\r50%%\rdone\r\n'") == "red\ndone\n"
    assert await sh(box, f"wc -c <<'END'\n{'x' * 300_000}\nEND") == "300001\n"
    assert (await box.run("kill -TERM $$", timeout_seconds=30)).exit_code == 143
    assert (await box.run("true", timeout_seconds=30, env={"A=": "b"})).exit_code == 126


async def test_commands_run_side_by_side(box):
    waiting = asyncio.create_task(sh(box, "until [ -e go ]; do sleep 0.01; done; echo released"))
    outputs = await asyncio.gather(*(sh(box, f"echo {number}") for number in range(20)))
    await box.write("go", b"")
    assert outputs == [f"{number}\n" for number in range(20)]
    assert await waiting == "released\n"


async def test_a_timeout_or_a_cancel_kills_all_that_the_command_started(box):
    family = "setsid sleep 98765 & timeout 999 sleep 98765 & trap '' TERM; touch up; sleep 98765"
    result = await box.run(f"echo partial; {family}", timeout_seconds=1)
    assert (result.timed_out, result.output) == (True, "partial\n")
    await until(box, f"[ $({SLEEPERS}) = 0 ]")

    running = asyncio.create_task(box.run(family, timeout_seconds=600))
    await until(box, f"[ $({SLEEPERS}) = 3 ]")
    running.cancel()
    await until(box, f"[ $({SLEEPERS}) = 0 ]")


async def test_a_server_outlives_its_command_and_may_keep_printing(box):
    server = (
        "(head -c 1000000 /dev/zero; until [ -e go ]; do sleep 0.01; done; seq 99999 && touch up)"
    )
    assert not (await box.run(f"{server} &", timeout_seconds=30)).timed_out
    await box.write("go", b"")
    await until(box, "[ -e up ]")
    await until(box, "! grep -qs ') Z' /proc/[0-9]*/stat")  # the orphan was reaped


async def test_long_output_keeps_its_ends_and_its_errors(box):
    noise = "yes 'all is well' | head -n 500000"
    command = f"echo first; {noise}; echo 'ValueError: the cause'; {noise}; echo last"
    result = await box.run(command, timeout_seconds=60, keep_bytes=2000)
    assert len(result.output) <= 2000
    assert result.output.startswith("first\n")
    assert result.output.endswith("last\n")
    assert "\nValueError: the cause\n" in result.output
    assert result.omitted_bytes > 11_990_000
    assert await sh(box, f"wc -l < {result.log_path}") == "1000003\n"


async def test_a_gigabyte_without_a_line_end_is_bounded(box):
    result = await box.run("head -c 1G /dev/zero; echo end", timeout_seconds=200, keep_bytes=1000)
    assert len(result.output) <= 1000
    assert result.output.endswith("end\n")
    assert int(await sh(box, f"stat -c %s {result.log_path}")) < 130 * 2**20
    assert int(await sh(box, "awk '/VmHWM/ {print $2}' /proc/1/status")) < 50_000


async def test_a_command_can_neither_end_the_runner_nor_speak_for_it(box):
    await box.run("for s in INT TERM KILL STOP CHLD; do kill -$s 1; done", timeout_seconds=30)
    await box.run("kill -KILL -1", timeout_seconds=30)
    assert "Permission denied" in await sh(box, "echo hello > /proc/1/fd/1; true")
    assert await sh(box, "echo alive") == "alive\n"


async def test_the_sandbox_has_no_privilege_and_no_interface(box):
    assert await sh(box, "id -u; ls /sys/class/net") == "1000\nlo\n"
    status = await sh(box, "cat /proc/self/status")
    assert "CapBnd:\t0000000000000000" in status
    assert "NoNewPrivs:\t1" in status


async def test_a_spawned_process_speaks_in_lines(box):
    long = b"x" * 2_000_000
    script = 'echo "$GREETING"; head -n 1; echo trouble >&2; printf unfinished; exit 4'
    async with await box.spawn(["bash", "-c", script], {"GREETING": "hello"}) as process:
        lines = process.lines()
        assert await anext(lines) == b"hello"
        sending = asyncio.create_task(process.send(long))
        assert await anext(lines) == long
        await sending
        assert [line async for line in lines] == [b"unfinished"]
    assert (process.exit_code, process.errors) == (4, "trouble")

    async with await box.spawn(["sleep", "98765"]):
        await until(box, f"[ $({SLEEPERS}) = 1 ]")
    await until(box, f"[ $({SLEEPERS}) = 0 ]")

    with pytest.raises(FileRefused, match="nothing-here could not be started"):
        await anext((await box.spawn(["nothing-here"])).lines())


async def test_files_are_read_written_and_removed(box):
    data = bytes(range(256)) * 8000
    await box.write("new/deep/日本語.bin", data)
    assert await box.read("/workspace/new/deep/日本語.bin") == data
    await box.write("/tmp/scratch/note", b"")
    assert await box.read("/tmp/scratch/note") == b""

    await sh(box, "printf old > run; chmod +x run; ln -s run link")
    await box.write("link", b"echo new")
    await box.remove("link")
    assert await sh(box, "./run; ls link 2>/dev/null || true") == "new\n"


async def test_file_calls_refuse_with_the_cause(box):
    await sh(box, "mkdir folder /tmp/scratchy; mkfifo fifo; ln -s /tmp out; ln -s loop loop")
    refusals = [
        (box.read("missing"), "missing does not exist"),
        (box.read("folder"), "is a directory"),
        (box.read("fifo"), "not a plain file"),
        (box.read("loop"), "symbolic links"),
        (box.read("README.md", limit_bytes=3), "over the limit of 3"),
        (box.read("a\0b"), "not a valid path"),
        (box.read("../etc/hostname"), "outside"),
        (box.write("/tmp/scratchy/file", b""), "outside"),
        (box.write("out/file", b""), "outside"),
        (box.write("README.md/file", b""), "README.md/file"),
        (box.write("fifo", b""), "fifo"),
        (box.write("huge", bytes(17 * 2**20)), "over the limit"),
        (box.remove("out/file"), "outside"),
        (box.remove("folder"), "directory"),
        (box.remove("missing"), "does not exist"),
    ]
    for call, cause in refusals:
        with pytest.raises(FileRefused, match=cause):
            await call
