from nightcrew.domain.request import Actor
from nightcrew.redact import redact
from nightcrew.store.sessions import Session
from nightcrew.store.tables import api_tokens, sessions

ONE, TWO = Actor(login="one", id=2**40), Actor(login="two", id=2)


async def test_the_database_holds_nothing_that_signs_anyone_in(store):
    cookie = await store.sessions.begin(Session(ONE, "ghu_token"), 60)
    token = await store.api_tokens.make(ONE, "script", {"1": "acme/widgets"}, 60)

    def dump(db):
        return str([db.execute(table.select()).all() for table in (sessions, api_tokens)])

    stored = await store.database.run(dump, write=False)
    assert not any(secret in stored for secret in (cookie, token, "ghu_token"))
    assert await store.sessions.find(cookie) == Session(ONE, "ghu_token")
    assert (await store.api_tokens.find(token)).repositories == {"1": "acme/widgets"}
    assert token not in redact(token)


async def test_sessions_and_tokens_end_with_time_or_when_the_app_is_revoked(store):
    grants = [(ONE, 60), (TWO, 60), (TWO, -1)]
    cookies = [await store.sessions.begin(Session(who, "t"), seconds) for who, seconds in grants]
    tokens = [await store.api_tokens.make(who, "n", {}, seconds) for who, seconds in grants]

    await store.sessions.revoke(ONE.id)

    assert [bool(await store.sessions.find(cookie)) for cookie in cookies] == [False, True, False]
    assert [bool(await store.api_tokens.find(token)) for token in tokens] == [False, True, False]
    assert (len(await store.api_tokens.made_by(TWO)), await store.api_tokens.made_by(ONE)) == (
        1,
        [],
    )
