"""The browser's side of web notifications, from `gateway/web`: the page, the module and the worker."""

import re
from importlib import resources

from gateway.api.messages import Response
from gateway.api.routes import Route

_MEDIA_TYPES = {
    "html": b"text/html; charset=utf-8",
    "css": b"text/css; charset=utf-8",
    "js": b"text/javascript; charset=utf-8",
    "svg": b"image/svg+xml",
    "webmanifest": b"application/manifest+json",
}
# Only the pictures that an alert names may come from elsewhere.
_HEADERS = (
    b"Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    b"manifest-src 'self'; img-src http: https:; base-uri 'none'; form-action 'none'; "
    b"frame-ancestors 'none'\r\n"
    b"X-Content-Type-Options: nosniff\r\n"
    b"Referrer-Policy: same-origin\r\n"
    b"Cache-Control: no-cache\r\n"
)
_PAGE_PARTS = ("page.css", "page.js", "view.js", "icon.svg", "page.webmanifest")
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(\w+\.js)";\n', re.MULTILINE)


def routes() -> list[Route]:
    return [
        _route("/notify", "page.html"),
        _route("/notify.js", "notify.js", text=_joined("notify.js"), foreign=True),
        _route("/notify-worker.js", "worker.js", foreign=True),
        *(_route(f"/notify/{name}", name) for name in _PAGE_PARTS),
    ]


def _route(path: str, name: str, *, text: str | None = None, foreign: bool = False) -> Route:
    body, media_type = (text or _read(name)).encode(), _MEDIA_TYPES[name.rpartition(".")[2]]
    return Route(
        method="GET",
        path=path,
        handler=lambda call: Response(200, body, media_type, _HEADERS),
        who="anyone",
        foreign=foreign,
    )


def _joined(name: str) -> str:
    """The module with its imports written in their place, so that a site loads, or copies, one file."""

    def part(found: re.Match[str]) -> str:
        return re.sub(r"(?m)^export ", "", _IMPORT.sub("", _read(found[1]))) + "\n"

    return _IMPORT.sub(part, _read(name))


def _read(name: str) -> str:
    return resources.files("gateway").joinpath("web", name).read_text(encoding="utf-8")
