"""The variables that lead each stack's tools to the gateway and make them trust it.

The Java image derives its own settings from HTTPS_PROXY and SSL_CERT_FILE.
"""

from collections.abc import Iterable
from urllib.parse import urlsplit

from nightcrew.sandbox.runner.layout import CERTIFICATE, PROXY_PORT

_LOCAL = "localhost,127.0.0.1,::1"
_PROXY_NAMES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy", "YARN_HTTPS_PROXY")
_BUNDLE_NAMES = (
    "SSL_CERT_FILE",  # whatever uses OpenSSL, and Go, .NET, Ruby and uv
    "BUNDLE_SSL_CA_CERT",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
)


def sandbox_variables(github_url: str, private_urls: Iterable[str]) -> dict[str, str]:
    host = urlsplit(github_url).hostname
    variables = {
        **dict.fromkeys(_PROXY_NAMES, f"http://127.0.0.1:{PROXY_PORT}"),
        **dict.fromkeys(("NO_PROXY", "no_proxy"), _LOCAL),
        **dict.fromkeys(_BUNDLE_NAMES, CERTIFICATE),
        "NODE_USE_ENV_PROXY": "1",
        "CARGO_NET_GIT_FETCH_WITH_CLI": "true",
        # .NET would otherwise map a sparse file of terabytes, and die at the limit on file size.
        "DOTNET_EnableWriteXorExecute": "0",
        # Nobody is at a terminal, and a killed command should have shown what it printed.
        "CI": "true",
        "TERM": "dumb",
        "PAGER": "cat",
        "GIT_EDITOR": "true",
        "GIT_TERMINAL_PROMPT": "0",
        "PYTHONUNBUFFERED": "1",
        "GIT_CONFIG_COUNT": "2",
    }
    for number, ssh in enumerate((f"git@{host}:", f"ssh://git@{host}/")):
        variables[f"GIT_CONFIG_KEY_{number}"] = f"url.{github_url}/.insteadOf"
        variables[f"GIT_CONFIG_VALUE_{number}"] = ssh
    # Go would ask its public proxy and checksum database about a private module.
    private = [url.partition("://")[2] for url in private_urls if urlsplit(url).hostname == host]
    if private:
        variables["GOPRIVATE"] = ",".join(url.rstrip("/").removesuffix(".git") for url in private)
    return variables
