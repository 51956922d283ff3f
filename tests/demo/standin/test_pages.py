import base64
import hashlib
import json

import httpx
import pytest
from ruamel.yaml import YAML

from nightcrew.demo.standin.server import StandIn
from nightcrew.shipped_files import shipped

HOME = "http://127.0.0.1:1"
MANIFEST = YAML(typ="safe").load(shipped("app.yml")) | {
    "url": "https://nightcrew.example",
    "hook_attributes": {"url": "https://nightcrew.example/webhook"},
    "redirect_url": f"{HOME}/created",
    "setup_url": f"{HOME}/installed",
    "callback_urls": [f"{HOME}/signed-in"],
}


@pytest.fixture
async def standin(tmp_path):
    async with StandIn(tmp_path, registered=False) as github:
        yield github


def returned(response):
    return httpx.URL(response.headers["location"]).params


async def test_manifests_that_github_refuses(standin, http):
    for change, complaint in [
        ({"hook_attributes": {"url": "http://localhost/webhook"}}, "public Internet"),
        ({"hook_attributes": {}}, "cannot be blank"),
        ({"default_events": ["installation"]}, "unsupported"),
        ({"default_permissions": {}}, "not supported by permissions"),
        ({"name": "x" * 35}, "34"),
    ]:
        form = {"manifest": json.dumps(MANIFEST | change)}
        assert complaint in (await http.post(f"{standin.url}/settings/apps/new", data=form)).text
    assert "NIGHTCREW_GITHUB_APP_ID" not in standin.variables()


async def test_register_install_and_sign_in(standin, repo, http, schemas):
    new = f"{standin.url}/organizations/acme/settings/apps/new?state=s"
    assert "<button" in (await http.post(new, data={"manifest": json.dumps(MANIFEST)})).text
    back = returned(await http.post(new, data={"confirmed": json.dumps(MANIFEST)}))
    app = (await http.post(f"/app-manifests/{back['code']}/conversions")).json()
    assert (await http.post(f"/app-manifests/{back['code']}/conversions")).status_code == 404
    assert back["state"] == "s"

    installed = returned(await http.post(f"{app['html_url']}/installations/new"))
    assert installed["installation_id"] == str(repo.installation.id)

    async def sign_in(login, verifier="verifier"):
        challenge = base64.urlsafe_b64encode(hashlib.sha256(b"verifier").digest()).rstrip(b"=")
        client = {"client_id": app["client_id"]}
        query = client | {"code_challenge": challenge.decode(), "code_challenge_method": "S256"}
        url = f"{standin.url}/login/oauth"
        chosen = await http.post(f"{url}/authorize", params=query, data={"login": login})
        form = client | {"client_secret": app["client_secret"], "code_verifier": verifier}
        form["code"], accept = returned(chosen)["code"], {"accept": "application/json"}
        return (await http.post(f"{url}/access_token", data=form, headers=accept)).json()

    assert await sign_in("maintainer", "another") == {"error": "bad_verification_code"}
    standin.user("colleague")
    for login, seen in [("maintainer", 1), ("colleague", 0)]:
        headers = {"authorization": f"Bearer {(await sign_in(login))['access_token']}"}
        assert (await http.get("/user", headers=headers)).json()["login"] == login
        for path in ("", f"/{repo.installation.id}/repositories"):
            listed = await http.get(f"/user/installations{path}", headers=headers)
            assert listed.json()["total_count"] == seen
