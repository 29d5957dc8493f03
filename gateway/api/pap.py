"""The endpoint for the Push Access Protocol (WAP-247). Whatever PAP has to say, HTTP says 202."""

from collections.abc import Iterator
from typing import TypeVar

from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from gateway.application import Application
from gateway.common import errors
from gateway.config import Service
from gateway.core.notification import Notification
from gateway.engine.batcher import Answer
from gateway.http.access import Access
from gateway.http.messages import Response, problem
from gateway.http.router import Call, Route, Sample, Steps, retry_after, status_of
from gateway.origin.fetcher import MAX_BODY
from gateway.origin.worker import MAX_INLINE
from gateway.services.pap_content import encode_content, prepare, read_content
from gateway.wire.pap import addresses as pap_addresses
from gateway.wire.pap import replies as pap_replies
from gateway.wire.pap import requests as pap
from gateway.wire.pap.content import Prepared, cost
from gateway.wire.pap.requests import Code

T = TypeVar("T")

_XML = pap_replies.XML.encode()
_CODES = {
    errors.Forbidden: Code.FORBIDDEN,
    errors.NotFound: Code.ADDRESS_ERROR,  # An unknown subscriber, where those are refused.
    errors.TooMany: Code.SERVICE_UNAVAILABLE,
    errors.Unavailable: Code.INTERNAL_ERROR,
}
_CANCEL_REASONS = {
    Code.OK: "cancelled",
    Code.CANCELLATION_NOT_POSSIBLE: "it has already been transmitted",
    Code.NOT_POSSIBLE: "it has already ended, without being transmitted",
}
_SAMPLE = Sample(
    "multipart/related; boundary=b",
    "--b\nContent-Type: application/xml\n\n"
    '<pap><push-message push-id="1"><address address-value="WAPPUSH=alice/TYPE=USER@localhost"/>'
    "</push-message></pap>\n"
    "--b\nContent-Type: text/vnd.wap.si\n\n"
    '<si><indication href="http://127.0.0.1:8000/quote.hdml">ACME 42.10</indication></si>\n--b--',
)


class PapRoutes:
    def __init__(self, gateway: Application, access: Access) -> None:
        self._gateway, self._access, self._service = gateway, access, gateway.pap

    def route(self, path: str) -> Route:
        return Route(
            method="POST",
            path=path,
            handler=self.push_access,
            who="anyone",
            returns=pap_replies.XML,
            status=202,
            refusals=(401,),
            example=_SAMPLE,
        )

    def push_access(self, call: Call) -> Steps:
        """Push Access Protocol 1.0, 2.0 and 2.1.

        Push, cancel, status query and capabilities query; the outcome is the code in the XML. `/wappush` is
        the same. A service and its token go in HTTP Basic, or in the query as `username` and `password`.
        """
        request = call.request
        try:
            service = self._access.initiator(request)
        except errors.Unauthenticated as refusal:
            call.answer(problem(401, str(refusal), b'WWW-Authenticate: Basic realm="wapgate"\r\n'))
            return
        entities = pap.split(request.headers.get(b"content-type", b""), request.body, request.headers)
        yield
        push = pap.interpret(entities)
        if not isinstance(push, pap.Push):
            Deferred.fromCoroutine(self._reply_to(service, push)).addBoth(call.answer)
            return

        def answer(outcome: Response | Failure) -> None:
            if isinstance(outcome, Failure) and isinstance(outcome.value, errors.Refused):
                outcome = self._refuse_push(push, outcome.value)
            call.answer(outcome)

        yield
        try:
            self._access.admission.admit(service, len(push.addresses))
            if len(push.addresses) > 1 or (push.content is not None and len(push.content.body) > MAX_INLINE):
                accepted = Deferred.fromCoroutine(self._submit_large(service, push))
                self._access.admission.track(len(push.addresses), accepted)  # In the step that admits it.
                accepted.addBoth(answer)
                return
            parsed = read_content(push.content)
            yield
            prepared = encode_content(parsed)
            yield
            self._submit(service, push, prepared, answer)
        except errors.Refused as refusal:
            call.answer(self._refuse_push(push, refusal))

    def _submit(self, service: Service, push: pap.Push, prepared: Prepared, answer: Answer) -> None:
        notifications = self._gateway.pap_content.from_pap(service, push, prepared)
        self._service.submit(
            push, notifications, lambda now: Response(202, pap_replies.push_accepted(push, now), _XML), answer
        )

    async def _submit_large(self, service: Service, push: pap.Push) -> Response:
        if (content := push.content) and len(content.body) > MAX_INLINE:
            prepared = await self._gateway.worker.run(service.name, cost(content), lambda: prepare(content))
        else:
            prepared = prepare(content)
        accepted: Deferred[Response] = Deferred()
        self._submit(service, push, prepared, accepted.callback)
        return await accepted

    def _refuse_push(self, push: pap.Push, refusal: errors.Refused) -> Response:
        document = pap_replies.push_refused(push, self._gateway.clock.now(), *_verdict(refusal))
        return Response(202, document, _XML, retry_after(refusal), stands_for=status_of(refusal))

    async def _reply_to(
        self, service: Service, message: pap.Cancel | pap.StatusQuery | pap.CapabilitiesQuery | pap.BadMessage
    ) -> Response:
        if isinstance(message, pap.BadMessage):
            return _reply(pap_replies.bad_message(message))
        if service.send_only:
            return problem(403, f"Authorization: the service {service.name} may only send")
        if isinstance(message, pap.Cancel):
            return await self._cancel(service.name, message)
        if isinstance(message, pap.StatusQuery):
            return await self._status(service.name, message)
        return await self._capabilities(message)

    async def _cancel(self, service: str, message: pap.Cancel) -> Response:
        results: list[tuple[str | None, Code, str]] = []
        named = _subscribers(message.addresses)
        subscribers = {each for each in named.values() if isinstance(each, str)} if named else None
        try:
            found = await self._service.cancel(service, message.push_id, subscribers)
        except errors.Refused as refusal:
            results.append((None, *_verdict(refusal)))
        else:
            for address, outcome in _by_address(named, found):
                if isinstance(outcome, pap.Refusal):
                    results.append((address, *_verdict(outcome)))
                else:
                    results.append((address, outcome[1], _CANCEL_REASONS[outcome[1]]))
        return _reply(pap_replies.cancel_response(message.version, message.push_id, results))

    async def _status(self, service: str, message: pap.StatusQuery) -> Response:
        try:
            found = await self._service.status(service, message.push_id)
        except errors.Refused as refusal:
            results = [pap_replies.status_unknown(None, *_verdict(refusal))]
        else:
            results = [
                pap_replies.status_unknown(address, *_verdict(outcome))
                if isinstance(outcome, pap.Refusal)
                else pap_replies.status(*outcome)
                for address, outcome in _by_address(_subscribers(message.addresses), found)
            ]
        return _reply(pap_replies.status_response(message.version, message.push_id, results))

    async def _capabilities(self, query: pap.CapabilitiesQuery) -> Response:
        gateway = self._gateway
        try:
            subscriber, _ = pap_addresses.recipient(query.address)
            profile = await gateway.batcher.read(lambda: gateway.store.subscribers.profile(subscriber))
            if not (profile and profile.network) or gateway.routing.current(subscriber):
                why = "capabilities are known only of simulated phones"
                raise pap.Refusal(Code.CAPABILITIES_NOT_AVAILABLE, why)
        except errors.Refused as refusal:
            return _reply(pap_replies.capabilities_response(query, *_verdict(refusal)))
        control = pap_replies.capabilities_response(query, Code.OK, "the profile follows")
        return Response(202, pap_replies.with_profile(control, MAX_BODY), pap_replies.WITH_PROFILE.encode())


def _reply(document: bytes) -> Response:
    return Response(202, document, _XML)


def _verdict(refusal: errors.Refused) -> tuple[Code, str]:
    if isinstance(refusal, pap.Refusal):
        return refusal.code, str(refusal)
    codes = (code for kind, code in _CODES.items() if isinstance(refusal, kind))
    return next(codes, Code.BAD_REQUEST), str(refusal)


def _subscribers(addresses: list[str]) -> dict[str, str | pap.Refusal]:
    named: dict[str, str | pap.Refusal] = {}
    for address in addresses:
        try:
            named[address], _ = pap_addresses.recipient(address)
        except pap.Refusal as refusal:
            named[address] = refusal
    return named


def _by_address(
    named: dict[str, str | pap.Refusal], found: list[tuple[Notification, T]]
) -> Iterator[tuple[str, tuple[Notification, T] | pap.Refusal]]:
    """What was found for each address that the request named, or for every recipient if it named none."""
    if not named:
        yield from ((each[0].content.pap.address, each) for each in found if each[0].content.pap)
    by_subscriber = {each[0].subscriber: each for each in found}
    absent = pap.Refusal(Code.ADDRESS_NOT_FOUND, "that push has no such recipient")
    for address, subscriber in named.items():
        yield address, by_subscriber.get(subscriber, absent) if isinstance(subscriber, str) else subscriber
