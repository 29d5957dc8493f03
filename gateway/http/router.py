"""From a request to the function that handles it, and from its result or refusal to a response.

A handler that must be quick gives a generator, which yields between its steps. Requests that were read
together take each step together. One step's work fits the processor's caches and branch predictor, and a
whole request's does not, so this saves a fifth of a PAP push. Other requests run between two steps, so a
check and what it guards belong in one.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from types import CoroutineType, GeneratorType
from typing import Any, Literal
from urllib.parse import parse_qsl, unquote_to_bytes

import attrs
import msgspec
from twisted.internet.defer import Deferred, ensureDeferred
from twisted.logger import Logger
from twisted.python.failure import Failure

from gateway.common import errors
from gateway.common.parse_errors import explain
from gateway.config import Service
from gateway.http.access import Access
from gateway.http.messages import Request, Response, problem
from gateway.schema import MAX_BATCH, Grants
from gateway.store.subscribers import SubscriberToken

_STATUSES = {
    errors.Invalid: 400,
    errors.Unauthenticated: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.Mismatch: 422,
    errors.TooMany: 429,
    errors.Unavailable: 503,
}
_NO_ONE = Service(name="", prefixes=(), topics=())
_NO_TOKEN = SubscriberToken("", "", Grants())
_PREFLIGHT = (
    b"Access-Control-Allow-Methods: GET, PUT, POST, DELETE\r\nAccess-Control-Max-Age: 7200\r\n"
    b"Access-Control-Allow-Headers: Authorization, Content-Type, Idempotency-Key, Last-Event-ID\r\n"
)

Steps = Iterator[None]

_log = Logger()
_encode = msgspec.json.Encoder().encode


class Call(msgspec.Struct):
    """A request, once read."""

    request: Request
    service: Service
    id: str  # The {id} in the path.
    topic: str
    query: Any
    body: Any
    subscriber_token: SubscriberToken
    _route: "Route"
    _respond: Callable[[Response], None]

    def answer(self, result: object) -> None:
        """Respond with a handler's result, or its `Failure`."""
        if isinstance(result, Response):
            self._respond(result)
        elif isinstance(result, Failure):
            self._respond(_refusal(result, self._route))
        else:
            self._respond(Response(self._route.status, _encode(result) + b"\n"))


@attrs.frozen
class Sample:
    """An example of a request that is not JSON. The headers are those that it requires."""

    content_type: str = ""
    body: str = ""
    headers: dict[str, str] = attrs.Factory(dict)


@attrs.frozen(kw_only=True)
class Route:
    """`handler` gives a `returns` or a `Response`, now or later. Its docstring describes it to users.

    If it gives a generator, that raises or else sees that `Call.answer` is called.
    """

    method: str
    path: str
    handler: Callable[[Call], Any]
    who: Literal["anyone", "subscriber", "sender", "service", "operator"] = (
        "service"  # A sender may be send-only.
    )
    foreign: bool = False  # Whether pages of the listed other sites may use it.
    query: Any = None
    body: Any = None
    body_is_optional: bool = False
    returns: Any = None  # A type, or the media type of a `Response`.
    status: int = 200
    refusals: tuple[int, ...] = ()  # Beyond those that any request can get.
    too_many: int = 429  # What stands for 429, in a protocol whose clients do not know it.
    idempotent: bool = False  # Whether it heeds `Idempotency-Key`.
    example: Any = None  # Of the body, or a `Sample`.
    decode: Callable[[bytes], Any] = attrs.field(init=False)

    @decode.default
    def _decoder(self) -> Callable[[bytes], Any]:
        return msgspec.json.Decoder(self.body).decode


class Router:
    def __init__(self, access: Access, routes: Iterable[Route]) -> None:
        self._access = access
        self._begun: list[tuple[Steps, Call]] | None = None  # While requests are being handled together.
        self._exact: dict[bytes, dict[str, Route]] = {}
        for route in routes:
            self._exact.setdefault(route.path.encode(), {})[route.method] = route
        self._patterns = [
            (
                re.compile(path.replace(b"{id}", b"(?P<id>[^/]+)").replace(b"{topic}", b"(?P<topic>.+)")),
                self._exact.pop(path),
            )
            for path in sorted(self._exact, key=len, reverse=True)
            if b"{" in path
        ]

    def __call__(self, request: Request, respond: Callable[[Response], None]) -> None:
        route = None
        try:
            method = "GET" if request.method == "HEAD" else request.method
            methods, named = self._exact.get(request.path), None
            if methods is None:
                methods, named = self._find(request.path, method)
            route = methods.get(method)
            if origin := self._access.check_page(request, (route or next(iter(methods.values()))).foreign):
                respond = partial(_respond_across, origin, respond)
            if route is not None:
                result = route.handler(call := self._read(route, request, named, respond))
        except Exception:
            respond(_refusal(Failure(), route))
            return
        if route is None:
            is_preflight = origin and method == "OPTIONS"
            respond(Response(204, headers=_PREFLIGHT) if is_preflight else _wrong_method(methods))
        elif isinstance(result, GeneratorType):
            if self._begun is None:
                _take_steps([(result, call)])
            else:
                self._begun.append((result, call))
        elif isinstance(result, CoroutineType | Deferred):
            ensureDeferred(result).addBoth(call.answer)
        else:
            call.answer(result)

    def together(self, handle: Callable[[], None]) -> None:
        """Call this function, and then take the steps of all the requests that it has passed in."""
        begun = self._begun = []
        try:
            handle()
        finally:
            self._begun = None
            _take_steps(begun)

    def _find(self, path: bytes, method: str) -> tuple[dict[str, Route], dict[str, bytes]]:
        other_methods = None
        for pattern, methods in self._patterns:  # A topic may hold slashes, so several can match.
            if found := pattern.fullmatch(path):
                if method in methods:
                    return methods, found.groupdict()
                other_methods = other_methods or methods
        if other_methods is None:
            raise errors.NotFound("no such path; /docs lists them")
        return other_methods, {}

    def _read(
        self,
        route: Route,
        request: Request,
        named: dict[str, bytes] | None,
        respond: Callable[[Response], None],
    ) -> Call:
        who, service, subscriber_token, id, topic = route.who, _NO_ONE, _NO_TOKEN, "", ""
        if who == "sender":
            service = self._access.caller(request)
        elif who == "subscriber":
            subscriber_token = self._access.subscriber_token(
                request, or_in_query=hasattr(route.query, "access_token")
            )
        elif who != "anyone":
            service = self._access.caller(request)
            if who == "operator" and not service.operator:
                raise errors.Forbidden(f"Authorization: the service {service.name} is not an operator")
            if service.send_only:
                raise errors.Forbidden(f"Authorization: the service {service.name} may only send")
        try:
            if named:
                id = unquote_to_bytes(named.get("id", b"")).decode()
                topic = unquote_to_bytes(named.get("topic", b"")).decode()
            # A route that is not JSON reads its own query.
            query = _query(route, request.query) if route.query or (request.query and route.body) else None
        except UnicodeDecodeError:
            raise errors.Invalid("the path or query is not UTF-8") from None
        body = _body(route, request) if route.body else None
        if who == "sender":
            self._access.admission.admit(service, _size(body) if isinstance(body, list) else 1)
        return Call(request, service, id, topic, query, body, subscriber_token, route, respond)


def _take_steps(calls: list[tuple[Steps, Call]]) -> None:
    while calls:
        unfinished = []
        for each in calls:
            try:
                if next(each[0], True) is None:
                    unfinished.append(each)
            except Exception:
                with _log.failuresHandled("refusing a request"):
                    each[1].answer(Failure())
        calls = unfinished


def _wrong_method(methods: Iterable[str]) -> Response:
    allowed = ", ".join(methods)
    return problem(405, f"this path takes {allowed}", f"Allow: {allowed}\r\n".encode())


def _respond_across(origin: bytes, respond: Callable[[Response], None], response: Response) -> None:
    """The origin is one of the configured ones, so it is safe in a header."""
    respond(
        msgspec.structs.replace(
            response,
            headers=b"%bAccess-Control-Allow-Origin: %b\r\nVary: Origin\r\n" % (response.headers, origin),
        )
    )


def _query(route: Route, query: bytes) -> object:
    fields: dict[str, str] = {}
    for name, value in parse_qsl(query.decode(), keep_blank_values=True, errors="strict"):
        if route.query is None:
            raise errors.Invalid(f"{name[:40]}: this request takes its fields in the body, not the query")
        if name in fields:
            raise errors.Invalid(f"{name[:40]}: given twice")
        fields[name] = value
    try:
        read = route.query and msgspec.convert(fields, route.query, strict=False)
    except msgspec.ValidationError as error:
        raise explain(error, route.query) from None
    for name in fields:
        if getattr(read, name, "") is None:  # msgspec reads the word null so.
            raise errors.Invalid(f"{name}: cannot be null; leave it out")
    return read


def _size(array: list[object]) -> int:
    """In notifications. An array that will be refused for its length must not use up the rate."""
    return len(array) if len(array) <= MAX_BATCH else 1


def _body(route: Route, request: Request) -> object:
    body = request.body.removeprefix(b"\xef\xbb\xbf")
    try:
        return route.decode(body)
    except msgspec.ValidationError as error:
        raise explain(error, route.body) from None
    except RecursionError:
        raise errors.Invalid("body: nested too deeply") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if not body and route.body_is_optional:
            return route.body()
        if not body.strip():
            raise errors.Invalid("body: empty; expected JSON") from None
        if request.headers.get(b"content-encoding", b"identity").lower() != b"identity":
            raise errors.Invalid("Content-Encoding: not supported; send the body uncompressed") from None
        if "utf-8" in str(error).lower() or b"\0" in body[:4]:
            raise errors.Invalid("body: not UTF-8, which JSON must be") from None
        place = re.search(r"\(byte (\d+)\)", str(error))
        found = place and body[int(place[1]) :][:20].decode(errors="ignore")
        raise errors.Invalid(f"body: {error}" + (f", at {found!r}" if found else "")) from None


def retry_after(refusal: errors.Refused) -> bytes:
    """The header, if the same request may pass later."""
    if not isinstance(refusal, errors.Temporary):
        return b""
    return b"Retry-After: %d\r\n" % refusal.retry_after


def status_of(refusal: errors.Refused) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(refusal, kind)), 400)


def _refusal(failure: Failure, route: Route | None) -> Response:
    if isinstance(refusal := failure.value, errors.Refused):
        status = route.too_many if route and isinstance(refusal, errors.TooMany) else status_of(refusal)
        headers = b"WWW-Authenticate: Bearer\r\n" if status == 401 else retry_after(refusal)
        return problem(status, str(refusal), headers)
    _log.failure("a request failed", failure)
    return problem(500, "the gateway failed; see its log")
