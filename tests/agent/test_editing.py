import difflib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nightcrew.agent.tools import patches
from nightcrew.agent.tools.result import Mistake
from nightcrew.agent.tools.text import Document, edit

CODE = "class A:\n\tdef f(self):\n\t\treturn 1  \n\n\tdef g(self):\n\t\treturn 2\n"
lines = st.lists(st.sampled_from(["a\n", "b\n", "  a\n", "\n", "-- c\n", "@@\n"]), max_size=14)


def edited(data, old, new):
    document = Document(data)
    return document.encode(edit(document.text, document.take(old), document.take(new)))


def patched(text, patch):
    (file,) = patches.parse(patch)
    return patches.apply(Document(text.encode()), file.hunks)


def test_whitespace_is_forgiven_and_the_files_own_is_kept():
    old, new = "def f(self):\n    return 1", "def f(self):\n    log()\n    return 1"
    assert edit(CODE, old, new) == CODE.replace("\t\treturn 1", "\t\tlog()\n\t\treturn 1")


@pytest.mark.parametrize(
    ("old", "advice"),
    [
        ("return", "occurs 2 times"),
        ("\tdef g(self):\n\t\treturn 3", "starts at line 5:\n\tdef g(self):\n\t\treturn 2"),
        ("def g(slef):", "starts at line 5"),
        ("something else entirely", "Nothing like it"),
        ("", "is empty"),
    ],
)
def test_a_miss_says_what_to_do(old, advice):
    with pytest.raises(Mistake) as mistake:
        edit(CODE, old, "x")
    assert advice in str(mistake.value)


def test_utf8_is_never_mixed_into_a_file_of_another_encoding():
    with pytest.raises(Mistake, match="not UTF-8"):
        edited(b"caf\xe9 = 1\n", "1", "'thé'")


def test_a_mask_never_replaces_the_credential_that_it_hides():
    document = Document(b"URL = 'postgres://app:hunter2@db'\n")
    with pytest.raises(Mistake, match="Edit around it"):
        document.encode("URL = 'postgres://app:[redacted]@db'\nX = 1\n")
    assert edited(b"MASK = ''\n", "''", "'[redacted]'") == b"MASK = '[redacted]'\n"


@given(st.binary(), st.binary(), st.sampled_from([b"", b"\xef\xbb\xbf"]))
def test_an_edit_leaves_every_other_byte(before, after, bom):
    def around(middle):
        return bom + before + b"\r\n\n<" + middle + b">\r\r\n" + after

    assert edited(around(b"old text"), "old text", "new") == around(b"new")


@given(lines, lines, st.integers(0, 3))
def test_any_unified_diff_gives_its_target(before, after, context):
    diff = "".join(difflib.unified_diff(before, after, "a/f", "b/f", n=context))
    assert not diff or patched("".join(before), diff) == "".join(after)


@given(
    st.lists(
        st.sampled_from(
            [
                "--- a/f",
                "+++ b/f",
                "@@",
                "@@ -9 +1 @@",
                "-a",
                "+b",
                " a",
                "",
                "\\",
                "*** Update File: f",
                "*** Move to: g",
                "*** End of File",
                "diff --git a/f b/f",
                '--- "\\',
                "x",
            ]
        )
    )
)
def test_a_broken_patch_is_only_ever_a_mistake(pieces):
    try:
        texts = [
            patches.apply(Document(b"a\na\n"), f.hunks) for f in patches.parse("\n".join(pieces))
        ]
    except Mistake as mistake:
        texts = [str(mistake)]
    assert texts


def test_what_git_writes_is_understood(make_repo):
    repo = make_repo({"é x": "one\ntwo", "gone": "x\n", "old": CODE, "run": "x\n"})
    repo.write({"é x": "one\n2\n", "gone": None, "old": None, "new": CODE, "empty": ""})
    (repo.path / "run").chmod(0o755)
    repo.git("add", "--all")
    files = patches.parse(repo.git("diff", "--cached", "--find-renames"))
    assert [(file.source, file.target, file.executable) for file in files] == [
        (None, "empty", False),
        ("gone", None, None),
        ("old", "new", None),
        ("run", "run", True),
        ("é x", "é x", None),
    ]
    assert patches.apply(Document(b"one\ntwo"), files[-1].hunks) == "one\n2\n"


def test_wrong_line_numbers_and_bare_blank_lines_are_forgiven():
    patch = "--- f\n+++ f\n@@ -40,1 +40,9 @@\n \t\treturn 1\n\n-\tdef g(self):\n+\tdef h(self):\n"
    assert patched(CODE, patch) == CODE.replace("def g", "def h")


def test_a_heading_chooses_between_equal_places_and_a_guess_is_refused():
    text = "def f():\n    pass\ndef g():\n    pass\n"
    hunk = "*** Update File: f\n@@{}\n-    pass\n+    go()"
    assert patched(text, hunk.format(" def g():")) == "def f():\n    pass\ndef g():\n    go()\n"
    with pytest.raises(Mistake, match="2 places"):
        patched(text, hunk.format(""))
    with pytest.raises(Mistake, match="2 places"):
        patched(text, hunk.format(" def h():"))


@pytest.mark.parametrize(
    "patch",
    [
        '--- "a/f\\"\n+++ "b/f\\"\n@@ -1 +1 @@\n-a\n+b\n',
        f"--- f\n+++ f\n@@ -{'9' * 5000} +1 @@\n-a\n+b\n",
    ],
    ids=["backslash", "number"],
)
def test_an_odd_header_goes_back_to_the_model(patch):
    with pytest.raises(Mistake):
        patched("c\n", patch)
