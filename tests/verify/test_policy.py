import os

import pytest

from nightcrew.verify.candidate import Candidate
from nightcrew.verify.junk import leave_out_junk
from nightcrew.verify.policy import LARGEST_FILE_BYTES, MOST_FILES, violations
from tests.support.git import Symlink

TOKEN = "ghp_" + "a1B2" * 9
WORKFLOW = {".github/workflows/ci.yml": "on: push\njobs: {}\n"}
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 3\n"
LFS = {
    ".gitattributes": "*.psd filter=lfs diff=lfs\n",
    "plain/.gitattributes": "*.psd -filter\n",
    "logo.psd": POINTER.format("a" * 64),
}
CONFLICT = "<<<<<<< ours\nx = 1\n=======\nx = 2\n>>>>>>> theirs\n"
ODD = os.fsdecode(b"caf\xe9.py")

CASES = {
    "a workflow": (WORKFLOW, {".github/workflows/ci.yml": ""}, "protected_path"),
    "another letter case": ({}, {".GitHub/Agent.YAML": "a: 1"}, "protected_path"),
    "a rename away": (
        WORKFLOW,
        {".github/workflows/ci.yml": None, "ci.yml": WORKFLOW[".github/workflows/ci.yml"]},
        "protected_path",
    ),
    "a link in place of the folder": ({}, {".github": Symlink("mine")}, "protected_path"),
    "the file behind two links": (
        {".github/agent.yml": Symlink("../a"), "a": Symlink("b.yml"), "b.yml": "x: 1"},
        {"b.yml": "x: 2"},
        "protected_path",
    ),
    "a path that the repository lists": ({}, {"Billing/rates.py": "x"}, "protected_path"),
    "a template": ({}, {".github/pull_request_template.md": "x"}, None),
    "a token": ({}, {"app.py": f"\nkey = '{TOKEN}'"}, "secret"),
    "a token in a binary file": ({}, {"blob": b"\0\xff" + TOKEN.encode()}, "secret"),
    "a token under an odd name": ({}, {ODD: TOKEN}, "secret"),
    "a token that only moves": ({"a.py": f"a = '{TOKEN}'"}, {"a.py": "", "b.py": TOKEN}, None),
    "a large file": ({}, {"data.bin": bytes(LARGEST_FILE_BYTES + 1)}, "too_large"),
    "conflict markers": ({}, {"app.py": CONFLICT}, "conflict_marker"),
    "a heading": ({}, {"guide.rst": "Install\n=======\n"}, None),
    "markers that were there": ({"git.md": CONFLICT}, {"git.md": CONFLICT + "More.\n"}, None),
    "content for an LFS path": (LFS, {"art/new.psd": "pixels"}, "dangling_pointer"),
    "a new LFS pointer": (LFS, {"logo.psd": POINTER.format("b" * 64)}, "dangling_pointer"),
    "a renamed LFS file": (LFS, {"logo.psd": None, "mark.psd": LFS["logo.psd"]}, None),
    "a folder that leaves LFS": (LFS, {"plain/new.psd": "pixels"}, None),
}


@pytest.mark.parametrize(("before", "change", "kind"), CASES.values(), ids=list(CASES))
async def test_what_blocks_publishing(proposed, before, change, kind):
    mirror, candidate = await proposed(change, before)

    found = await violations(mirror, candidate, ["billing/", "!.github/**"])

    assert [finding.kind for finding in found] == ([kind] if kind else [])
    assert all(TOKEN not in finding.model_dump_json() for finding in found)


async def test_too_many_files_are_refused_in_one_finding(proposed):
    mirror, candidate = await proposed({f"{n}.txt": "" for n in range(MOST_FILES + 1)})

    (finding,) = await violations(mirror, candidate, ())

    assert finding.detail == "3,001 files changed, and the limit is 3,000."


async def test_a_moved_submodule_would_dangle(make_repo):
    repo = make_repo({"app.py": ""})
    start = repo.head
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor")
    repo.git("commit", "--message", "Point at a commit that nobody has")
    candidate = Candidate(tree=repo.tree(), start=start, origin=start, base=start)

    (finding,) = await violations(await repo.mirror(), candidate, ())

    assert (finding.kind, finding.path) == ("dangling_pointer", "vendor")


async def test_a_conflict_that_the_agent_never_touched_is_found(make_repo):
    repo = make_repo({"app.py": "x = 0\n"})
    base, ours = repo.head, repo.commit({"app.py": "x = 1\n"})
    repo.git("checkout", "-b", "theirs", base)
    theirs = repo.commit({"app.py": "x = 2\n"})
    tree = repo.tree(repo.commit({"app.py": CONFLICT}))
    start = repo.git("commit-tree", tree, "-p", ours, "-p", theirs, "-m", "Merge")
    repo.git("branch", "merged", start)
    candidate = Candidate(tree=tree, start=start, origin=start, base=base, conflicts=("app.py",))

    (finding,) = await violations(await repo.mirror(), candidate, ())

    assert (finding.kind, finding.path, finding.line) == ("conflict_marker", "app.py", 1)


async def test_junk_is_left_out_by_folder_and_source_is_kept(proposed):
    before = {
        "package.json": "{}",
        "logs/kept.log": "",
        "dist/app.js": "",
        ".gitignore": "!keep.bak",
    }
    junk = ["node_modules/a/index.js", "node_modules/b/x.log", "src/__pycache__/a.pyc"]
    junk += ["npm-debug.log", "src/app.js.orig", "build/app.js", "src/.DS_Store"]
    kept = ["src/build/plan.js", "dist/new.js", "logs/new.log", "tests/fixtures/a.log", "keep.bak"]
    mirror, candidate = await proposed({path: path for path in junk + kept}, before)

    tree, findings = await leave_out_junk(mirror, candidate.start, candidate.tree)

    assert set(await mirror.files(tree)) == {*before, *kept}
    assert {finding.path for finding in findings} == {
        *("node_modules/", "src/__pycache__/", "build/"),
        *("npm-debug.log", "src/app.js.orig", "src/.DS_Store"),
    }
