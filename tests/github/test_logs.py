import tracemalloc

from hypothesis import given
from hypothesis import strategies as st

from nightcrew.github.logs import failing_steps, fingerprint

EXIT = "##[error]Process completed with exit code 1."


def stamped(*lines):
    return "".join(f"2026-01-01T00:00:00.0000000Z {line}\r\n" for line in lines).encode()


async def stream(*chunks):
    for chunk in chunks:
        yield chunk


LOG = b"\xef\xbb\xbf" + stamped(
    *("##[group]Run actions/checkout", "##[endgroup]", "checked out"),
    *("##[group]Run pytest", "##[endgroup]", "10%\r100%", "\x1b[31mFAILED\x1b[0m é", EXIT),
    *("Post job cleanup.", "cleaning"),
)


@given(st.integers(1, len(LOG)))
async def test_the_failing_step_is_found_however_the_log_is_split(size):
    chunks = [LOG[start : start + size] for start in range(0, len(LOG), size)]
    assert await failing_steps(stream(*chunks)) == f"Run pytest\n100%\nFAILED é\n{EXIT}"


async def test_an_error_in_the_middle_of_fifty_megabytes_costs_little_memory():
    noise = [stamped(*["tests/test_a.py::test_b passed, as it does every time"] * 800)] * 380
    start, end = stamped("##[group]Run pytest"), stamped("1 failed", EXIT, "##[group]Run upload")
    tracemalloc.start()
    text = await failing_steps(stream(start, *noise, stamped("E   assert 1 == 2"), *noise, end))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert text.startswith("Run pytest\n")
    assert "E   assert 1 == 2" in text
    assert text.endswith(f"1 failed\n{EXIT}")
    assert len(text) < 20_000
    assert peak < 2_000_000


async def test_an_endless_line_is_bounded_and_its_secret_redacted():
    line = [b"x" * 480 + b" ghs_" + b"a" * 100 + b" ", *[b"x" * 2**16] * 50]
    text = await failing_steps(stream(*line, b"\n" + stamped(EXIT)))
    assert len(text) < 1000
    assert "ghs_" not in text


async def test_without_an_error_line_the_last_step_is_the_suspect():
    log = stamped("##[group]Run a", "one", "##[group]Run b", "two", "Post job cleanup.", "three")
    assert await failing_steps(stream(log)) == "Run b\ntwo"


def test_a_fingerprint_follows_the_failure_and_not_the_run():
    log = "a.py:{}: AssertionError\nE   assert {} == 2 at 0x{}\nFAILED test_b in {}s\n" + EXIT
    first = fingerprint("tests", log.format(10, 1, "7f3a", 0.31))
    assert first == fingerprint("tests", "collected 9\n" + log.format(14, 1, "55bc", 12.5))
    assert first != fingerprint("tests", log.format(10, 3, "7f3a", 0.31))
    assert first != fingerprint("lint", log.format(10, 1, "7f3a", 0.31))
