"""Git's automatic merge of two commits, with conflict markers left in the tree."""

from pathlib import Path

from nightcrew.repo.git import Git, failure
from nightcrew.repo.objects import EMPTY_TREE, Merge, records


async def merge(git: Git, scratch: Path, ours: str, theirs: str) -> Merge:
    options = ("--write-tree", "-z", "--name-only", "--no-messages", "--allow-unrelated-histories")
    result = await git.attempt("merge-tree", *options, ours, theirs)
    if result.errors.startswith("usage:"):
        return await _merge_in_files(git, scratch, ours, theirs)
    if result.status not in (0, 1) or not result.output:
        raise failure("merge-tree", result)
    tree, *conflicts = records(result.output)
    return Merge(tree, tuple(conflicts))


async def _merge_in_files(git: Git, scratch: Path, ours: str, theirs: str) -> Merge:
    """Before 2.38 git merges only in a work tree. An empty one gets just the files involved."""
    (scratch / "files").mkdir()
    git = git.using(GIT_INDEX_FILE=str(scratch / "index"), GIT_WORK_TREE=str(scratch / "files"))
    bases = (await git.attempt("merge-base", "--all", ours, theirs)).text.split()
    await git.run("read-tree", ours)
    result = await git.attempt("merge-recursive", *(bases or [EMPTY_TREE]), "--", ours, theirs)
    if result.status not in (0, 1):
        raise failure("merge-recursive", result)
    unmerged = await git.run("ls-files", "-z", "--unmerged")
    conflicts = tuple(dict.fromkeys(row.partition("\t")[2] for row in records(unmerged.output)))
    paths = "".join(f"{path}\0" for path in conflicts).encode(errors="surrogateescape")
    await git.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=paths)
    return Merge((await git.run("write-tree")).text, conflicts)
