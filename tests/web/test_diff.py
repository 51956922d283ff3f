from hypothesis import given
from hypothesis import strategies as st

from nightcrew.web.diff import LONGEST_LINE, MOST_LINES, read_patch

ODD_NAMES = ("with space b/x.txt", "日本語.txt", 'quote"d.txt')


async def test_a_real_patch_is_read_into_files_and_numbered_lines(make_repo):
    long = "".join(f"line {number}\n" for number in range(1, 21))
    repo = make_repo({"edited": long, "old name": "same\n" * 9, "gone": "-- a/b\n"})
    before, edited = repo.head, long.replace("line 10\n", "++ b/x\n") + "no end"
    changes = {"edited": edited, "old name": None, "néw name": "same\n" * 9, "gone": None}
    after = repo.commit(changes | {"image": b"\0\1"} | {name: name + "\n" for name in ODD_NAMES})
    patch = await (await repo.mirror()).patch(before, after, binary=True)

    files, whole = read_patch(patch.encode())

    assert whole
    assert {file.path: (file.notes, file.added, file.removed) for file in files} == {
        "edited": ([], 2, 1),
        "gone": (["deleted"], 0, 1),
        "image": (["added", "binary"], 0, 0),
        "néw name": (["renamed from old name"], 0, 0),
        **{name: (["added"], 1, 0) for name in ODD_NAMES},
    }
    assert files[0].lines[4:7] == [
        ("removed", 10, None, "line 10"),
        ("added", None, 10, "++ b/x"),
        ("same", 11, 11, "line 11"),
    ]


def test_a_huge_patch_is_cut_and_says_so():
    start = b"diff --git a/a b/a\n@@ -0,0 +1 @@\n"

    (many,), many_whole = read_patch(start + b"+x\n" * 10**6)
    (wide,), wide_whole = read_patch(start + b"+" + b"x" * 10**7)

    assert (many_whole, wide_whole) == (False, False)
    assert len(many.lines) <= MOST_LINES
    assert len(wide.lines[1].text) == LONGEST_LINE + 1


PIECES = (
    b"diff --git ",
    b"@@ -1 +1 @@",
    b"rename to ",
    b'"',
    b"\\",
    b"\\777",
    b"\xff",
    b"+",
    b"\n",
)


@given(st.lists(st.sampled_from(PIECES)).map(b"".join))
def test_any_bytes_can_be_read(patch):
    files, _ = read_patch(patch)
    assert len(files) <= patch.count(b"diff --git ")
