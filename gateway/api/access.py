"""Who is calling, and whether they may."""

from collections.abc import Mapping
from functools import lru_cache

import attrs

from gateway.api.messages import Request
from gateway.config import Service
from gateway.core import tokens
from gateway.core.allow import is_loopback
from gateway.core.errors import Forbidden, Invalid, Unauthenticated
from gateway.core.text import check_line

DEFAULT_SERVICE = "default"


@attrs.frozen
class Access:
    _services: Mapping[str, Service]
    _shared: bool  # It listens beyond loopback.

    def check_page(self, request: Request) -> None:
        """Keep out web pages of other origins, which a browser lets send to loopback."""
        host = request.headers.get(b"host")
        # A page can point its own name at 127.0.0.1. Where tokens are needed, that gains it nothing.
        if host is not None and not self._shared and not _names_loopback(host):
            raise Forbidden("Host: this gateway answers only to localhost and loopback addresses")
        origin = request.headers.get(b"origin")
        if origin is not None and origin.lower().partition(b"://")[2] != (host or b"?").lower():
            raise Forbidden("Origin: pages from other origins may not use this gateway")

    def caller(self, request: Request) -> Service:
        authorization = request.headers.get(b"authorization")
        name = request.headers.get(b"x-service")
        if authorization is None:
            return self.unproven(name)
        scheme, _, token = authorization.decode("latin-1").partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthenticated("Authorization: expected `Bearer TOKEN`")
        service = self.by_token(token.strip())
        if name is not None and _open_service(name).name != service.name:
            raise Forbidden(f"X-Service: this token belongs to the service {service.name}")
        return service

    def by_token(self, token: str) -> Service:
        if service := self._services.get(tokens.digest(token)):
            return service
        raise Unauthenticated("Authorization: no service has this token")

    def unproven(self, name: bytes | None) -> Service:
        """A caller that only names itself, which is enough on loopback."""
        if self._shared:
            raise Unauthenticated("Authorization: this gateway is shared, so it needs `Bearer TOKEN`")
        return _open_service(name)


@lru_cache(maxsize=64)
def _names_loopback(host: bytes) -> bool:
    name = host.decode("latin-1").lower()
    return is_loopback(name[: name.find("]") + 1] if name.startswith("[") else name.partition(":")[0])


@lru_cache(maxsize=1024)
def _open_service(name: bytes | None) -> Service:
    try:
        text = DEFAULT_SERVICE if name is None else name.decode()
    except UnicodeDecodeError:
        raise Invalid("X-Service: not UTF-8") from None
    return Service(name=check_line(text, "X-Service"), operator=True)
