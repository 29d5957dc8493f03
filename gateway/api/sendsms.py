"""Kannel's /cgi-bin/sendsms, for WAP pushes. Its answers are Kannel's: a status and a line of text."""

from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from gateway.common import errors
from gateway.config import Service
from gateway.core.notification import Notification
from gateway.delivery.routing import Routing
from gateway.engine.batcher import Answer
from gateway.http.access import Access
from gateway.http.messages import Request, Response
from gateway.http.router import Call, Route, Steps, retry_after, status_of
from gateway.services.notifications import NotificationService, When
from gateway.services.pap_content import PapContent
from gateway.services.split_pushes import SplitPushes
from gateway.wire import sendsms

# Kannel's status and words for each kind of refusal. Ours follow on a second line. Any other is a 400.
_REFUSALS = {
    errors.Unauthenticated: (403, "Authorization failed for sendsms\n"),
    errors.Forbidden: (403, ""),
    errors.NotFound: (403, "Not routable. Do not try again.\n"),
    errors.Temporary: (503, "Temporal failure, try again later.\n"),
}


class SendSmsRoutes:
    def __init__(
        self,
        access: Access,
        content: PapContent,
        notifications: NotificationService,
        routing: Routing,
        split_pushes: SplitPushes,
    ) -> None:
        self._access, self._content = access, content
        self._notifications, self._routing = notifications, routing
        self._split_pushes = split_pushes

    def routes(self) -> list[Route]:
        return [
            Route(method=method, path="/cgi-bin/sendsms", handler=self.send, who="anyone")
            for method in ("GET", "POST")
        ]

    def send(self, call: Call) -> Steps:
        request = call.request
        if request.method == "HEAD":  # Link checkers and previews ask so.
            call.answer(_text(405, "Use GET or POST", b"Allow: GET, POST\r\n"))
            return
        try:
            fields = sendsms.read_fields(request.query, request.headers, request.body)
            yield
            service = self._authenticate(request, fields)
            message = sendsms.read(fields)
            self._access.admission.admit(service, len(message.recipients))
            # Those with no token can make up any number of names, so they share one allowance.
            owner = service.name if self._access.has_token(service) else ""
            datagram = self._split_pushes.add(owner, service.name, message)
            if datagram is None:
                call.answer(self._accepted([]))
                return
            is_single = len(message.recipients) == 1  # Others must count before the next request is admitted.
            if is_single:
                yield
            prepared = sendsms.prepare(datagram)
            if is_single:
                yield
            drafts = self._content.from_sendsms(service, message, prepared)
        except errors.Refused as refusal:
            call.answer(_refused(refusal))
            return

        def stored(notifications: list[Notification]) -> Response:
            self._split_pushes.forget(owner, service.name, message)
            return self._accepted(notifications)

        def answer(outcome: Response | Failure) -> None:
            refusal = outcome.value if isinstance(outcome, Failure) else None
            call.answer(_refused(refusal) if isinstance(refusal, errors.Refused) else outcome)

        when = When(message.deferred, is_delay=True) if message.deferred else None
        tell: Answer = answer
        if len(drafts) > 1:
            accepted: Deferred[Response] = Deferred()
            self._access.admission.track(len(drafts), accepted)
            tell = accepted.addBoth(answer).callback
        self._notifications.submit_and_answer([(draft, when) for draft in drafts], stored, None, tell)

    def _authenticate(self, request: Request, fields: sendsms.Fields) -> Service:
        """The caller, unless it may be a browser that was led here.

        Any page can have a browser send a GET with no Origin, by an image, a link or a redirect. Browsers
        mark most such requests, but not all, so whatever calls itself a browser also needs a token.
        """
        headers = request.headers
        if (
            b"origin" in headers
            or b"referer" in headers
            or headers.get(b"sec-fetch-site", b"none") != b"none"
        ):
            raise errors.Forbidden("Web pages may not use sendsms")
        name, password = (fields.get(key, b"").decode(errors="replace") for key in ("username", "password"))
        if name or password:
            service = self._access.by_password(request, name, password)
        else:
            service = self._access.initiator(request)
        is_browser = b"sec-fetch-site" in headers or headers.get(b"user-agent", b"").startswith(b"Mozilla/")
        if is_browser and not self._access.has_token(service):
            raise errors.Unauthenticated("from a browser, the password must be a token; see `wapgate token`")
        return service

    def _accepted(self, notifications: list[Notification]) -> Response:
        route = self._routing.current(notifications[0].subscriber) if notifications else None
        is_down = route and route.send_window and route.send_window.closed
        return _text(202, "3: Queued for later delivery" if is_down else "0: Accepted for delivery")


def _text(status: int, text: str, headers: bytes = b"") -> Response:
    return Response(
        status, text.encode(), b"text/plain; charset=utf-8", b"Cache-Control: no-store\r\n" + headers
    )


def _refused(refusal: errors.Refused) -> Response:
    status, words = next((each for kind, each in _REFUSALS.items() if isinstance(refusal, kind)), (400, ""))
    response = _text(status, f"{words}{refusal}", retry_after(refusal))
    response.stands_for = status_of(refusal)
    return response
