import os

from nightcrew.repo.answers import Answers

DAY = 24 * 3600


async def test_one_repository_never_sees_anothers_objects(make_repo):
    first, second = make_repo({"a": "1"}), make_repo({"a": "2"}, repository_id="../repo-1")
    await first.mirror()
    mirror = await second.mirror()
    assert not await mirror.has(first.head)
    assert mirror.path.parent == (await first.mirror()).path.parent


async def test_the_least_recently_used_go_first_and_those_in_use_stay(make_repo, mirrors):
    repos = [make_repo({"a": os.urandom(100_000)}) for _ in range(3)]
    held = await repos[0].mirror()
    paths = [held.path] + [(await repo.mirror()).path for repo in repos[1:]]
    for order, path in enumerate(paths):
        os.utime(path.with_suffix(".lock"), (order, order))

    await mirrors.expire(float("inf"), 250_000)
    assert [path.exists() for path in paths] == [True, False, True]
    await mirrors.expire(DAY, float("inf"))
    assert [path.exists() for path in paths] == [True, False, False]
    await mirrors.remove(held.id)
    assert not held.path.exists()
    (held.path / "modules").mkdir(parents=True)  # as a job that still holds it would
    assert await (await repos[0].mirror()).has(repos[0].head)


async def test_what_a_killed_worker_left_is_cleared(make_repo, mirrors):
    mirror = await make_repo({"a": "1"}).mirror()
    old = [mirror.path.parent / "half.tmp", mirror.path / "scratch/quarantine"]
    for folder in old:
        folder.mkdir()
        os.utime(folder, (0, 0))
    async with mirror.scratch() as live:
        await mirrors.expire(DAY, float("inf"))
        assert [path.exists() for path in (*old, live)] == [False, False, True]


async def test_remembered_answers_are_bounded():
    answers, asked = Answers(10), []

    async def ask(key):
        async def find():
            asked.append(key)
            return key * 4

        return await answers.get(key, find)

    assert [await ask(key) for key in "abacab"] == [key * 4 for key in "abacab"]
    assert asked == list("abcb")
