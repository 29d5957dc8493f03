"""A running gateway: the application with its database, files and listening ports."""

import importlib
import os
import resource
import socket
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import attrs
import msgspec
from twisted.internet import defer, endpoints, task
from twisted.internet.ssl import CertificateOptions

from gateway.api import uplink
from gateway.api.site import site
from gateway.application import Application
from gateway.bearers.simulated.network import REAL_TIME_LEAD
from gateway.bearers.smpp.client import SmppBearer
from gateway.bearers.udp import UdpBearer
from gateway.bearers.wsp.access import WspAccess
from gateway.bearers.wsp.server import WspServer
from gateway.common.allow import Address, AllowRule, address_of
from gateway.common.errors import Invalid
from gateway.config import Settings, Tls
from gateway.http import tls
from gateway.http.connection import Handler
from gateway.http.refusals import Refusals
from gateway.http.server import HttpServer
from gateway.origin.connect import MAX_SOCKETS, Connector, is_own_address
from gateway.origin.fetcher import Fetcher
from gateway.origin.push_services import PushServices
from gateway.recording import Recording
from gateway.schema import WspAddress
from gateway.smsc_config import Smsc
from gateway.store.opening import open_database, reading
from gateway.store.store import Store
from gateway.wire import pcap

GRACE = 5.0  # Seconds that clients get to take their last answers, when the gateway stops.

_TRIES_FOR_TWO_PORTS = 20
_BACKLOG = 1024
_SECURE_PORT_CONNECTIONS = 1000


@attrs.frozen(kw_only=True)
class Options:
    host: str = "127.0.0.1"
    port: int = 0
    air_port: int = 0
    wsp: bool = False
    wsp_host: str | None = None  # By default `host`, if that is loopback.
    wsp_port: int = 0  # The connectionless one. Sessions have the next.
    wsp_clients: tuple[str, ...] = ()
    db: Path | str = ":memory:"
    manual_clock: bool = False
    clock_start: int | None = None  # For a manual clock whose database has no time yet.
    trace: Path | None = None
    pcap: Path | None = None
    settings: Settings = attrs.field(factory=Settings)


class Daemon:
    """Listens once built. If it cannot, it raises `Refused` and leaves nothing open."""

    def __init__(self, reactor: Any, options: Options) -> None:
        self._reactor, settings = reactor, options.settings
        address = _address(options.host, "--host")
        shared = settings.require_tokens or not address.is_loopback
        if shared and not settings.services:
            why = "require_tokens is set" if address.is_loopback else f"other machines can reach {address}"
            raise Invalid(f"{why}, so services need tokens: make one with `wapgate token` and pass --config")
        wsp_host = None if options.wsp_host is None else _address(options.wsp_host, "--wsp-host")
        wsp = WspAccess.of(wsp_host, address, options.wsp_clients) if options.wsp else None
        private = not shared and (wsp is None or wsp.host.is_loopback)
        rule = AllowRule(settings.allow, loopback=private, is_own_address=is_own_address)
        self.is_shared, self.rule = shared, rule
        # The other half is for phones, origins and the database, which must never go short.
        self.max_connections = min(settings.max_connections, _most_files() // 2)
        self._tls = tls.server_options(settings.tls) if settings.tls else None
        connector = Connector(reactor, rule, settings.ca_file, min(MAX_SOCKETS, _most_files() // 4))
        self._fetcher = Fetcher(reactor, connector, settings.origin_timeout)
        push_services = _push_services(reactor, rule, settings) if settings.web.push else None
        self._cleanup = ExitStack()
        with self._cleanup, ExitStack() as sockets:
            # Ports first, so that a taken one leaves no new database behind.
            http = sockets.enter_context(_bind(str(address), options.port, "--port"))
            air = sockets.enter_context(_bind(str(address), options.air_port, "--air-port"))
            self.port: int = http.getsockname()[1]
            self.air_port: int = air.getsockname()[1]
            wsp_sockets = _bind_wsp(str(wsp.host), options.wsp_port, sockets) if wsp else []
            self.wsp_ports: list[int] = [each.getsockname()[1] for each in wsp_sockets]  # Sessions second.
            rule.own_ports |= {self.port, self.air_port, *self.wsp_ports}
            secure = self._bind_secure(str(address), settings.tls, sockets)
            trace = options.trace and self._record(options.trace, b'{"time"')
            capture = options.pcap and self._record(options.pcap, pcap.file_header(), pcap.file_header())
            database = open_database(options.db)
            self._cleanup.callback(database.close)
            with reading(database):
                store = Store(database)
            self.gateway = Application(
                reactor,
                store,
                self._fetcher.fetch,
                settings,
                rule,
                manual_clock=options.manual_clock,
                clock_start=options.clock_start,
                host_name=socket.gethostname() if shared else "localhost",
                needs_tokens=shared,
                push_services=push_services,
            )
            self.gateway.trace.recorder = self.gateway.recent  # For the console.
            if not options.manual_clock:
                self.gateway.air.network.lead = REAL_TIME_LEAD
            self.gateway.air.network.configure(settings.network)
            if trace:
                self.gateway.trace.listeners.append(
                    lambda event: trace.write(msgspec.json.encode(event) + b"\n")
                )
            if capture:
                self.gateway.trace.capture = capture.write
                self.gateway.trace.captured_earlier = capture.earlier_size
            self.udp = UdpBearer(self.gateway.reports, self.gateway.trace, rule, settings.udp_push_port)
            self._cleanup.callback(self.udp.close)
            self.gateway.routing.use_udp(self.udp)
            self._smpp = self._use_smsc(settings.smsc) if settings.smsc else None
            with reading(database):
                self.gateway.start()
            self._refusals = Refusals(reactor)
            self._servers: list[HttpServer] = []
            self._ports: list[Any] = []
            handsets = WspAddress(str(wsp.host), self.wsp_ports[0]) if wsp else None
            self._router = handler = site(
                self.gateway,
                air_port=self.air_port,
                shared=shared,
                refused=self._refusals.totals,
                wsp=handsets,
            )
            self.http = self._serve_http(http, handler, self._tls, self.max_connections)
            if secure:
                most = min(_SECURE_PORT_CONNECTIONS, self.max_connections // 4 + 1)
                self._serve_http(secure[0], uplink.secure_port(handler), secure[1], most)
            phones = self._endpoint(air)
            self._listen(
                endpoints.wrapServerTLS(self._tls, phones, reactor) if self._tls else phones, self.gateway.air
            )
            self.wsp = self._serve_wsp(wsp, wsp_sockets) if wsp else None
            if self._smpp:
                self._smpp.start()
            self._cleanup = self._cleanup.pop_all()
        host = "127.0.0.1" if address.is_unspecified and address.version == 4 else address
        authority = f"[{host}]:{self.port}" if address.version == 6 else f"{host}:{self.port}"
        self.url = f"{'https' if self._tls else 'http'}://{authority}"
        self.is_exposed = not (address.is_loopback or self._tls)  # Tokens cross a network in clear.

    async def stop(self) -> None:
        """Take nothing new, answer what is being handled, commit, and close everything."""
        await defer.gatherResults([defer.maybeDeferred(port.stopListening) for port in self._ports])
        await defer.gatherResults([defer.ensureDeferred(each.finish(GRACE)) for each in self._servers])
        if self.wsp:
            await self.wsp.stop()
        if self._smpp:
            await self._smpp.stop()
        await self._close_links()
        self.gateway.stop()
        await self._fetcher.close()
        await self._turn()
        self._refusals.report()
        self._cleanup.close()

    async def _close_links(self) -> None:
        """Phones get what has been written to them, and then an orderly end."""
        links, give_up = self.gateway.air.links, self._reactor.seconds() + GRACE
        for link in list(links):
            link.transport.unregisterProducer()  # Else the transport would wait for it to finish.
            link.transport.loseConnection()
        while links and self._reactor.seconds() < give_up:
            await task.deferLater(self._reactor, 0.005)
        for link in list(links):
            link.transport.abortConnection()
        await self._turn()

    def _bind_secure(
        self, host: str, settings: Tls | None, sockets: ExitStack
    ) -> tuple[socket.socket, CertificateOptions] | None:
        self.secure_port: int | None = None  # UP.Link's.
        if not (settings and settings.uplink_ca):
            return None
        options = tls.server_options(settings, settings.uplink_ca)
        bound = sockets.enter_context(_bind(host, settings.uplink_port, "tls.uplink_port"))
        self.secure_port = port = bound.getsockname()[1]
        self.rule.own_ports.add(port)
        return bound, options

    def _serve_http(
        self, bound: socket.socket, handler: Handler, secured: CertificateOptions | None, most: int
    ) -> HttpServer:
        server = HttpServer(self._reactor, handler, self._refusals, most, self._handle_together)
        self._servers.append(server)
        factory = tls.HttpsFactory(secured, False, server, self._reactor) if secured else server
        self._listen(self._endpoint(bound), factory)
        return server

    def _handle_together(self, handle: Callable[[], None]) -> None:
        self.gateway.batcher.collect(lambda: self._router.together(handle))

    def _use_smsc(self, smsc: Smsc) -> SmppBearer:
        gateway = self.gateway
        max_ttl = gateway.settings.max_ttl
        bearer = SmppBearer(self._reactor, gateway.reports, gateway.trace, gateway.clock, smsc, max_ttl)
        gateway.routing.use_smsc(bearer, most_parts=smsc.max_parts)
        return bearer

    def _serve_wsp(self, access: WspAccess, bound: list[socket.socket]) -> WspServer:
        gateway = self.gateway
        server = WspServer(
            self._reactor, access, gateway.devices, gateway.reports, self.udp, gateway.trace, gateway.clock
        )
        gateway.devices.wsp_sessions = server.sessions
        server.listen(*bound)
        return server

    def _turn(self) -> defer.Deferred[None]:
        return task.deferLater(self._reactor, 0)

    def _record(self, path: Path, magic: bytes, header: bytes = b"") -> Recording:
        recording = Recording(self._reactor, path, magic, header)
        self._cleanup.callback(recording.close)
        return recording

    def _endpoint(self, bound: socket.socket) -> Any:
        return endpoints.AdoptedStreamServerEndpoint(self._reactor, os.dup(bound.fileno()), bound.family)

    def _listen(self, endpoint: Any, factory: object) -> None:
        endpoint.listen(factory).addCallback(self._ports.append)  # At once, since the socket is bound.


def _most_files() -> int:
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return sys.maxsize if soft == resource.RLIM_INFINITY else soft


def _push_services(reactor: Any, rule: AllowRule, settings: Settings) -> PushServices:
    try:  # Now, so that a missing extra is found before anything is opened.
        importlib.import_module("gateway.inbox.web_push")
    except ModuleNotFoundError as error:
        raise Invalid(
            f"web.push: {error.name} is not installed; install wapgate with its extra `webpush`"
        ) from None
    return PushServices(reactor, rule, settings)


def _address(host: str, option: str) -> Address:
    address = address_of("127.0.0.1" if host.lower() == "localhost" else host)
    if address is None:
        raise Invalid(f"{option}: {host!r} is not an IP address or localhost")
    return address


def _bind_wsp(host: str, first: int, sockets: ExitStack) -> list[socket.socket]:
    if first >= 65535:
        raise Invalid("--wsp-port: must be less than 65535, since sessions take the next port")
    for _ in range(0 if first else _TRIES_FOR_TWO_PORTS):
        with suppress(Invalid):
            return _bind_pair(host, 0, sockets)
    return _bind_pair(host, first, sockets)


def _bind_pair(host: str, first: int, sockets: ExitStack) -> list[socket.socket]:
    """A UDP port and the next, which is where handsets and `wapgate provision` expect sessions."""
    with ExitStack() as unless_both:
        one = unless_both.enter_context(_bind(host, first, "--wsp-port", udp=True))
        following = min(one.getsockname()[1] + 1, 65535)
        other = unless_both.enter_context(_bind(host, following, "--wsp-port", udp=True))
        sockets.push(unless_both.pop_all())
    return [one, other]


def _bind(host: str, port: int, option: str, *, udp: bool = False) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        if udp:
            with ExitStack() as unless_bound:
                bound = unless_bound.enter_context(socket.socket(family, socket.SOCK_DGRAM))
                bound.bind((host, port))
                unless_bound.pop_all()
        else:
            bound = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as failure:
        why = os.strerror(failure.errno or 0).lower()
        raise Invalid(f"cannot listen on {host} port {port}: {why}; choose another with {option}") from None
    bound.setblocking(False)
    return bound
