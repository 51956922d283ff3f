import pytest

from nightcrew.github.manifest import LONGEST_NAME, api_url_of, can_reach, manifest

HOSTED, OWN = "https://github.com", "https://github.corp.example"


@pytest.mark.parametrize(
    ("web_url", "api_url"),
    [
        (HOSTED, "https://api.github.com"),
        ("https://acme.ghe.com", "https://api.acme.ghe.com"),
        (OWN, f"{OWN}/api/v3"),
    ],
)
def test_the_api_address_follows_from_the_site(web_url, api_url):
    assert api_url_of(web_url) == api_url


@pytest.mark.parametrize(
    ("hosts", "reached_by"),
    [
        ("nightcrew.example.com notlocalhost.example", [HOSTED, OWN]),
        ("10.0.0.5 192.168.1.2:8000 buildbox box.local [fd00::1]", [OWN]),
        ("localhost:8000 localhost. a.localhost 127.0.0.1 [::1] 0.0.0.0", []),
    ],
)
def test_a_private_address_serves_only_a_github_on_the_same_network(hosts, reached_by):
    for host in hosts.split():
        assert [site for site in (HOSTED, OWN) if can_reach(site, f"http://{host}")] == reached_by


def test_the_name_fits_githubs_limit():
    assert len(manifest("https://nightcrew.example", "a" * 39)["name"]) == LONGEST_NAME
