from hypothesis import example, given
from hypothesis import strategies as st

from nightcrew.sandbox.runner.output import Output, plain

pieces = st.sampled_from(
    [
        b"word ",
        b"\n",
        b"\r",
        b"\r\n",
        b"\x1b[1;31m",
        b"\x1b]0;title\x07",
        b"error: it broke\n",
        b"x" * 700,
    ]
)


def summarise(data, keep_bytes, step, folder):
    output = Output(keep_bytes, str(folder))
    for start in range(0, len(data), step):
        output.add(data[start : start + step])
    output.close()
    return output


@example([b"word ", b"\r", b"\x1b[1;31m"], 200, 1)
@given(st.lists(pieces, max_size=80), st.integers(200, 3000), st.integers(1, 2000))
def test_the_summary_fits_and_the_log_is_whole_however_the_output_is_cut(
    tmp_path_factory, parts, keep_bytes, step
):
    data = b"".join(parts)
    output = summarise(data, keep_bytes, step, tmp_path_factory.getbasetemp() / "output")
    text, omitted = output.summary()
    assert len(text) <= keep_bytes
    assert b"\x1b" not in text
    assert b"\r" not in text
    if omitted:
        with open(output.log_path, "rb") as log:
            assert log.read() == plain(data)
    else:
        assert (text, output.log_path) == (plain(data), None)


def test_a_long_progress_bar_leaves_its_last_frame(tmp_path):
    data = b"".join(b"\r%d bytes so far" % n for n in range(50_000)) + b"\n"
    assert summarise(data, 1000, 4096, tmp_path).summary() == (b"49999 bytes so far\n", 0)


def test_a_passing_test_that_is_named_after_an_error_is_no_error_line(tmp_path):
    passing = b"tests/test_errors.py::test_failure_page PASSED\n" * 500
    data = passing + b"FAILED tests/test_sum.py::test_negative\n" + passing
    text, _ = summarise(data, 1000, 4096, tmp_path).summary()
    assert b"these lines:]\nFAILED tests/test_sum.py::test_negative\n[the end" in text
