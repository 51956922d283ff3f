"""Downloads the images that people attach to issues and comments."""

import asyncio
import html
import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import urlsplit

from nightcrew.domain.errors import Temporary
from nightcrew.github.errors import GitHubError
from nightcrew.github.transport import Transport

MAX_IMAGES = 4
MAX_BYTES = 3_500_000  # under every provider's limit, once in base64
TIMEOUT_SECONDS = 10

_SOURCE = re.compile(r'<img\b[^<>]*?\ssrc="([^"]+)"')
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}


class Screenshot(NamedTuple):
    media_type: str
    data: bytes


class Screenshots:
    def __init__(self, transport: Transport, web_url: str) -> None:
        self._transport = transport
        self._web = urlsplit(web_url)

    async def fetch(self, bodies_html: Iterable[str]) -> tuple[list[Screenshot], int]:
        """The images in GitHub's HTML, whose links are signed, and how many were skipped."""
        sources = (source for body in bodies_html for source in _SOURCE.findall(body))
        urls = list(dict.fromkeys(html.unescape(s) for s in sources if "/icons/emoji/" not in s))
        attached = [url for url in urls if self._is_attachment(url)][:MAX_IMAGES]
        images = [image for image in await asyncio.gather(*map(self._get, attached)) if image]
        return images, len(urls) - len(images)

    def _is_attachment(self, url: str) -> bool:
        """Whoever writes an issue chooses these addresses, so only GitHub's uploads will do."""
        host = re.escape(self._web.netloc)
        return bool(
            re.match(r"https://(private-)?user-images\.githubusercontent\.com/", url)
            or re.match(rf"{self._web.scheme}://media\.{host}/", url)
            or re.fullmatch(
                rf"{self._web.scheme}://{host}/(user-attachments|storage)(/\w[\w.-]*)+(\?.*)?", url
            )
        )

    async def _get(self, url: str) -> Screenshot | None:
        data = bytearray()
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS), self._transport.download(url) as chunks:
                async for chunk in chunks:
                    data += chunk
                    if len(data) > MAX_BYTES:
                        return None
        except (GitHubError, Temporary, TimeoutError):
            return None
        kinds = (kind for kind, signature in _SIGNATURES.items() if re.match(signature, data))
        return next((Screenshot(kind, bytes(data)) for kind in kinds), None)
