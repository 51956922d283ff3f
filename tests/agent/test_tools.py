"""Each test runs its calls in one real sandbox."""

import functools
import operator

import pytest

from nightcrew.demo.model import call, say
from tests.support.git import Executable, Symlink
from tests.support.model import run


@pytest.fixture
def results(make_job):
    async def play(*calls, files=None):
        play.job = await make_job([functools.reduce(operator.add, calls), say(".")], files=files)
        await play.job.work()
        return await play.job.results()

    return play


async def test_commands_are_bounded_and_the_job_goes_on(results):
    hung, reader, server, still_there, flood, log, failed = await results(
        run("echo started; sleep 600", timeout_seconds=1),
        run("cat"),
        run("sleep 600 & echo left"),
        run("pgrep -c sleep"),
        run("echo first; seq 9000; echo 'error: midway'; yes | head -c 8M; echo last"),
        run("grep -c . /tmp/scratch/*.log"),
        run(r"printf '\033[31mred\033[0m\n'; exit 3"),
    )
    assert hung == "started\n[Timed out and killed after 1 s.]"
    assert (reader, server, still_there) == ("[No output.]", "left", "1")
    assert len(flood) < 9000
    assert all(part in flood for part in ("first", "error: midway", "last", "/tmp/scratch/"))
    assert int(log) > 9000
    assert failed == "red\n[Exit code 3.]"


async def test_passing_tests_are_folded_only_in_output_that_is_saved(results):
    few, many = await results(
        run("seq -f 'test_%g PASSED' 9"),
        run("seq -f 'test_%g PASSED' 900; echo 'test_x FAILED'; seq -f 'ok %g' 9; echo 1 failed"),
    )
    assert few.count("PASSED") == 9
    assert many.count("PASSED") == 4
    assert "test_900 PASSED\ntest_x FAILED\nok 1\n[7 more lines of passing tests]\nok 9\n" in many


async def test_what_the_agent_does_to_its_git_has_no_effect_outside(results, tmp_path):
    marker = tmp_path / "ran"
    sabotage = (
        f"git config core.fsmonitor 'touch {marker}'; mkdir -p .git/hooks; "
        f"echo 'touch {marker}' > .git/hooks/pre-commit; chmod +x .git/hooks/*; "
        "echo '*' >> .git/info/exclude; git switch -qc other; echo kept > new.txt"
    )
    await results(run(sabotage))
    assert await results.job.file("new.txt") == b"kept\n"
    assert not marker.exists()


async def test_reading_listing_and_searching(results):
    files = {
        "long.txt": "".join(f"line {n}\n" for n in range(1, 1001)),
        "blob": b"\0\1",
        "empty": "",
        ".gitignore": "/build\n",
        "odd 'name'/é.py": "TWO = 'deux'\n",
    }
    head, page, beyond, blob, empty, listing, _, found, many, within, none, invalid = await results(
        call("read_file", path="long.txt"),
        call("read_file", path="/workspace/long.txt", offset=999, limit=5),
        call("read_file", path="app.py", offset=9),
        call("read_file", path="blob"),
        call("read_file", path="empty"),
        call("list_directory", path="lib"),
        call("write_file", path="build/out.py", content="TWO = 2\n"),
        call("search_code", pattern=r"^T\w+ ="),
        call("search_code", pattern="line"),
        call("search_code", pattern="'", path="odd 'name'"),
        call("search_code", pattern="--nothing"),
        call("search_code", pattern="("),
        files=files,
    )
    assert head.endswith("line 400\n[Lines 1-400 of 1000.]")
    assert page == "line 999\nline 1000\n[Lines 999-1000 of 1000.]"
    assert beyond == "Error: app.py has only 2 lines."
    assert "binary" in blob
    assert empty == "[The file is empty.]"
    assert listing == "numbers.py"
    assert found == "lib/numbers.py:2:TWO = 2\nodd 'name'/é.py:1:TWO = 'deux'"
    assert many.endswith("line 80\n[Only the first 80 are shown.]")
    assert within == "odd 'name'/é.py:1:TWO = 'deux'"
    assert none == "No matches."
    assert invalid.startswith("Error:")


async def test_file_tools_keep_to_the_repository_and_the_scratch_folder(results):
    *refused, wrote, found = await results(
        call("read_file", path="../etc/passwd"),
        call("read_file", path="out/passwd"),
        call("write_file", path="/tmp/elsewhere", content=""),
        call("edit_file", path="out/passwd", old="root", new="x"),
        call("apply_patch", patch="*** Add File: ../tmp/x\n+x"),
        call("list_directory", path="out"),
        call("search_code", pattern="root", path="/etc"),
        call("write_file", path="/tmp/scratch/note", content="hello"),
        call("search_code", pattern="hello", path="/tmp/scratch"),
        files={"out": Symlink("/etc")},
    )
    assert all("outside the repository" in result for result in refused)
    assert wrote == "Wrote /tmp/scratch/note."
    assert found == "note:1:hello"


async def test_an_edit_changes_one_line_whatever_the_encoding(results):
    files = {
        "crlf": b"\xef\xbb\xbfone\r\ntwo\r\nthree\r\n",
        "rewritten": b"\xef\xbb\xbfone\r\ntwo\r\n",
        "latin": b"caf\xe9 = 1\nth\xe9 = 2",
        "script": Executable("echo one\n"),
    }
    *_, shown, _, mode = await results(
        call("edit_file", path="crlf", old="one\ntwo", new="one\n2"),
        call("write_file", path="rewritten", content="one\n2\n"),
        call("edit_file", path="latin", old=r"th\xe9 = 2", new=r"th\xe9 = 3"),
        call("read_file", path="latin"),
        call("edit_file", path="script", old="one", new="two"),
        run("./script"),
        files=files,
    )
    assert await results.job.file("crlf") == b"\xef\xbb\xbfone\r\n2\r\nthree\r\n"
    assert await results.job.file("rewritten") == b"\xef\xbb\xbfone\r\n2\r\n"
    assert await results.job.file("latin") == b"caf\xe9 = 1\nth\xe9 = 3"
    assert shown == "caf\\xe9 = 1\nth\\xe9 = 3"
    assert mode == "two"


async def test_a_patch_is_applied_whole_or_not_at_all(results):
    def patch(*sections):
        return call("apply_patch", patch="\n".join(["*** Begin Patch", *sections, "*** End Patch"]))

    fix = "*** Update File: app.py\n@@ def add(a, b):\n-    return a - b\n+    return a + b"
    miss, unwritable, exists, clean, done, status, _ = await results(
        patch(fix, "*** Update File: lib/numbers.py\n-TWO = 3\n+TWO = 4"),
        patch(fix, "*** Add File: fresh\n+x", "*** Add File: fresh/within\n+x"),
        patch("*** Add File: app.py\n+x"),
        run("git status --short"),
        patch(
            fix,
            "*** Add File: new/a.txt\n+a",
            "*** Delete File: README.md",
            "*** Update File: script\n*** Move to: bin/script",
        ),
        run("bin/script; git status --short"),
        call("list_directory"),
        files={"script": Executable("echo moved\n")},
    )
    assert "Nothing was changed. lib/numbers.py: Hunk 1 does not match" in miss
    assert "line 2:\nTWO = 2" in miss
    assert "Nothing was changed" in unwritable
    assert "exists already" in exists
    assert clean == "[No output.]"
    assert done.startswith("Patched app.py")
    assert status == "moved\n D README.md\n M app.py\n D script\n?? bin/\n?? new/"
