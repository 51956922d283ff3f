"""The web process on a loopback port, against the stand-in for GitHub.

`site` has the App configured and the repository `acme/widgets`, where `maintainer` is an admin and
the operator. `await site.sign_in(login)` gives a client that holds that person's session.
"""

import re
from contextlib import AsyncExitStack, asynccontextmanager

import httpx
import pytest

from nightcrew.domain.request import Repository, Subject

MODEL = "openai:scripted"
WRONG_KEY = "not-the-right-key"


class Client(httpx.AsyncClient):
    async def submit(self, path, form=(), *, page="/tokens"):
        """Post a form with the token that `page` holds."""
        csrf = re.search(r'name="csrf" value="(\w+)"', (await self.get(page)).text)[1]
        return await self.post(path, data={"csrf": csrf, **dict(form)})


class Site:
    def __init__(self, store, standin, stack):
        self.store, self.standin, self._stack = store, standin, stack
        self.trials = []
        self._app = None

    async def github(self):
        from nightcrew.github.app import GitHubApp

        if self._app is None:
            app = GitHubApp(await self.store.settings.current())
            self._app = await self._stack.enter_async_context(app)
        return self._app

    async def try_model(self, settings):
        from nightcrew.settings import SettingError

        self.trials.append(settings)
        if settings.model_api_key and settings.model_api_key.get_secret_value() == WRONG_KEY:
            raise SettingError(f"The provider refused the key {WRONG_KEY}.")

    async def client(self, **options):
        client = Client(base_url=self.url, verify=False, trust_env=False, timeout=30, **options)
        return await self._stack.enter_async_context(client)

    async def sign_in(self, login, role=None):
        self.standin.user(login)
        if role:
            self.repository.roles[login] = role
        client = await self.client()
        authorize = (await client.get("/login")).headers["location"]
        callback = (await client.post(authorize, data={"login": login})).headers["location"]
        assert (await client.get(callback)).status_code == 303
        return client

    async def api(self, person, *repositories):
        """A client with a token that `person` made in the dashboard."""
        ids = [home.id for home in repositories or [self.repository]]
        made = await person.submit("/tokens", {"name": "script", "days": 30, "repositories": ids})
        token = re.search(r"ncw_[\w-]+", made.text)[0]
        return await self.client(headers={"Authorization": f"Bearer {token}"})

    async def job(self, home=None, **changes):
        from tests.support.store import a_request  # pytest must be the first to import a plugin

        home = home or self.repository
        repository = Repository(
            id=str(home.id), name=home.full_name, installation_id=home.installation.id
        )
        request = a_request(**{"repository": repository, "subject": Subject(kind="task")} | changes)
        return (await self.store.inbox.submit(request, max_queued=1000)).job

    async def hold(self, job):
        """Play the worker."""
        return await self.store.claims.seize(job.id, "test", await self.store.settings.current())


@asynccontextmanager
async def running_site(variables, standin, queue):
    from nightcrew.demo.serving import serving
    from nightcrew.store.store import open_store
    from nightcrew.web.app import create_app

    async with AsyncExitStack() as stack:
        store = await stack.enter_async_context(open_store(variables))
        site = Site(store, standin, stack)
        app = create_app(store, queue, site.github, site.try_model)
        site.url = await stack.enter_async_context(serving(app))
        if standin.registered:
            standin.app.manifest["callback_urls"] = [f"{site.url}/login/callback"]
        yield site


@pytest.fixture
def site_settings():
    """Override this to change the environment of `site`."""
    return {}


@pytest.fixture
async def site(variables, site_settings, standin, queue):
    own = {"MODEL": MODEL, "OPERATORS": "maintainer", "ACCESS_SECONDS": "0"} | site_settings
    variables = variables | standin.variables() | {f"NIGHTCREW_{k}": v for k, v in own.items()}
    async with running_site(variables, standin, queue) as running:
        running.repository = await standin.create_repository("acme/widgets", {"a.py": "a = 1\n"})
        yield running


@pytest.fixture
async def maintainer(site):
    return await site.sign_in("maintainer")
