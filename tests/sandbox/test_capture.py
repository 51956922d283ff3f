"""The captured tree is the working tree, and opening a tree gives exactly that tree."""

import os
import random

import pytest

from nightcrew.domain.errors import Halt
from nightcrew.repo.mirrors import Mirrors
from nightcrew.sandbox.runner.layout import STARTED
from tests.support.git import Executable, Symlink
from tests.support.sandbox import sh

FILES = {
    ".gitattributes": "* text\n*.bat eol=crlf\n*.c ident\n*.u16 working-tree-encoding=UTF-16\n",
    ".gitignore": "*.log\nbuild/\n",
    "a.txt": "aaa\n",
    "b.txt": "bbb\n",
    "kept.log": "tracked, though ignored\n",
    "run.bat": "echo\n",
    "lib/one.py": "1\n",
    "lib/two.py": "2\n",
    "tool": Executable("#!/bin/sh\n"),
    "link": Symlink("a.txt"),
}
SETUP = (
    "mkdir build app.egg-info; echo x | tee build/made app.egg-info/PKG generated.lock",
    "echo zzz > a.txt; rm b.txt; chmod -x tool",
)
RESET = "chmod -R u+rwX . && find . -mindepth 1 -delete && cp -a /tmp/original/. ."
NEED_THE_IMAGES_FILES = ("echo > .gitignore", "cp -a")

CASES = {
    "true": {},
    "echo new > c.txt; git add c.txt; git commit -qm mine": {"c.txt": "new\n"},
    "git checkout -qb other; git rm -q a.txt; git commit -qm gone; echo x > b.txt": {
        "a.txt": None,
        "b.txt": "x\n",
    },
    "echo changed > a.txt; git stash -q": {},
    "rm -rf .git; echo x > a.txt": {"a.txt": "x\n"},
    "git gc -q --prune=now; git rm -q --cached a.txt": {},
    "git update-index --assume-unchanged a.txt; echo xxx > a.txt": {"a.txt": "xxx\n"},
    "git update-index --skip-worktree a.txt; echo xxx > a.txt": {"a.txt": "xxx\n"},
    "echo c.txt > .git/info/exclude; echo x > c.txt": {"c.txt": "x\n"},
    "mkdir -p ~/.config/git; echo c.txt > ~/.config/git/ignore; echo x > c.txt": {"c.txt": "x\n"},
    "git config core.fileMode false; chmod +x a.txt; chmod -x tool": {
        "a.txt": Executable("aaa\n"),
        "tool": "#!/bin/sh\n",
    },
    "git config filter.f.clean rev; echo '* filter=f' > .git/info/attributes; echo ab > a.txt": {
        "a.txt": "ab\n"
    },
    "mv a.txt b.txt": {"a.txt": None, "b.txt": "aaa\n"},
    "cp -p a.txt /tmp/t; echo xxx > a.txt; touch -r /tmp/t a.txt": {"a.txt": "xxx\n"},
    r"printf 'x\r\ny' > a.txt; printf '$Id: 1 $\r\n' | tee c.c d.u16 > e.bat": {
        "a.txt": b"x\r\ny",
        **dict.fromkeys(["c.c", "d.u16", "e.bat"], b"$Id: 1 $\r\n"),
    },
    "git init -q sub; git init -q sub/deep; echo x | tee sub/f sub/deep/g sub/deep/h.log": {
        "sub/f": "x\n",
        "sub/deep/g": "x\n",
    },
    "git init -q lib; git init -q empty; echo 3 > lib/three.py": {"lib/three.py": "3\n"},
    "echo x | tee new.log build/more kept.log": {"kept.log": "x\n"},
    "echo y | tee generated.lock app.egg-info/PKG": {},
    "echo > .gitignore; echo x > build/mine": {".gitignore": "\n", "build/mine": "x\n"},
    "rm a.txt link; mkdir a.txt; echo x | tee a.txt/f link": {
        "a.txt": None,
        "a.txt/f": "x\n",
        "link": "x\n",
    },
    "mv lib real; ln -s real lib": {
        "lib/one.py": None,
        "lib/two.py": None,
        "real/one.py": "1\n",
        "real/two.py": "2\n",
        "lib": Symlink("real"),
    },
    # Some engines move an image's folder without touching its files. A later start is as good.
    f"cp -a lib new; echo 111 > new/one.py; sleep 0.05; touch {STARTED}; rm -r lib; mv new lib": {
        "lib/one.py": "111\n"
    },
    "rm -r lib; ln -s lib lib": {"lib/one.py": None, "lib/two.py": None, "lib": Symlink("lib")},
    "rm a.txt; mkfifo a.txt pipe; mkdir nothing; ln -s /nowhere dangling": {
        "a.txt": None,
        "dangling": Symlink("/nowhere"),
    },
    "echo x > locked; chmod 000 locked": {"locked": "x\n"},
    r"""for n in -rf ' a b ' $'x\ny' $'\xe9' '*' ':(top)' '"q\' 日本語; do echo x >./"$n";done""": (
        dict.fromkeys(["-rf", " a b ", "x\ny", "\udce9", "*", ":(top)", '"q\\', "日本語"], "x\n")
    ),
}


async def contents(mirror, tree):
    files = await mirror.files(tree)
    data = await mirror.read_many(tree, files)
    return {path: (entry.mode, data[path]) for path, entry in files.items()}


def expected(changes):
    modes = {Executable: "100755", Symlink: "120000"}
    return {
        path: (modes.get(type(content), "100644"), os.fsencode(content))
        for path, content in (FILES | changes).items()
        if content is not None
    }


@pytest.fixture
async def shop(make_workshop):
    return await make_workshop(FILES, setup=SETUP)


async def test_what_counts_is_the_working_tree_whatever_the_agent_did(shop):
    async with shop.open(shop.repo.head) as box:
        assert await sh(box, "cat a.txt b.txt run.bat; git diff --stat") == "aaa\nbbb\necho\n"
        await sh(box, "mkdir /tmp/original; cp -a . /tmp/original")
        for command, changes in CASES.items():
            if not command.startswith(NEED_THE_IMAGES_FILES):
                await sh(box, f"set -e; {command}")
                captured = await box.capture()
                assert await contents(shop.mirror, captured.tree) == expected(changes), command
                await sh(box, RESET)


@pytest.mark.parametrize("starting", [*NEED_THE_IMAGES_FILES, "mv a.txt", "cp -p", "mv lib"])
async def test_a_change_to_the_snapshots_own_files_is_captured_and_reopened(shop, starting):
    command, changes = next(case for case in CASES.items() if case[0].startswith(starting))
    async with shop.open(shop.repo.head) as box:
        await sh(box, command)
        tree = (await box.capture()).tree
    assert await contents(shop.mirror, tree) == expected(changes)
    async with shop.open(shop.repo.head, tree) as box:
        assert (await box.capture()).tree == tree
        assert (
            await sh(box, "git rev-parse HEAD; git diff --cached --stat") == f"{shop.repo.head}\n"
        )


async def test_a_leftover_of_setup_counts_once_the_agent_writes_it(shop):
    async with shop.open(shop.repo.head) as box:
        await box.write("./generated.lock", b"mine")
        tree = (await box.capture()).tree
    assert await contents(shop.mirror, tree) == expected({"generated.lock": "mine"})
    async with shop.open(shop.repo.head, tree) as box:
        assert await box.read("generated.lock") == b"mine"


async def test_the_pack_restores_a_checkpoint_on_another_worker(shop, tmp_path):
    async with shop.open(shop.repo.head) as box:
        await box.write("first", b"1")
        first = await box.capture()
    async with shop.open(shop.repo.head, first.tree) as box:
        await box.write("second", b"2")
        second = await box.capture()
    other = await Mirrors(tmp_path / "elsewhere").get("repository")
    await other.fetch(shop.repo.remote, ["HEAD"])
    await other.accept(second.pack, second.tree)
    assert await contents(other, second.tree) == expected({"first": "1", "second": "2"})


async def test_random_edits_are_captured_as_git_would_see_them(make_workshop):
    shop = await make_workshop()
    choose = random.Random(7).choice
    paths = ["a", "b", "a/b", "a/b/c", "b/a", "README.md", "README.md/x"]
    edits = [
        "echo 1 > {}",
        "echo 2 > {}",
        "rm -rf {}",
        "mkdir -p {}",
        "mv {} {}",
        "ln -s {} {}",
        "chmod +x {}",
    ]
    fresh = "export GIT_INDEX_FILE=/tmp/index; rm -f /tmp/index; git add -A && git write-tree"
    async with shop.open(shop.repo.head) as box:
        for _ in range(15):
            script = [choose(edits).format(choose(paths), choose(paths)) for _ in range(6)]
            await box.run("\n".join(script), timeout_seconds=30)
            assert f"{(await box.capture()).tree}\n" == await sh(box, fresh), script


async def test_a_change_past_the_limit_is_refused_by_name(box):
    await sh(box, "mkdir data; truncate -s 300M data/dump")
    with pytest.raises(Halt) as halt:
        await box.capture()
    assert "data (300 MB)" in halt.value.output
    await box.remove("data/dump")
    await sh(box, "truncate -s 1M data/dump")
    assert (await box.capture()).pack
