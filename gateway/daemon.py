"""A running gateway: the dispatcher with its database, files and listening ports."""

import os
import socket
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import attrs
import msgspec
from twisted.internet import defer, protocol, task

from gateway.api.server import HttpServer
from gateway.api.site import site
from gateway.bearers.smpp import SmppCarrier
from gateway.bearers.smpp_settings import Smsc
from gateway.bearers.udp import UdpCarrier
from gateway.config import Settings
from gateway.core.allow import AllowRule, address_of
from gateway.core.errors import Invalid
from gateway.dispatcher.dispatcher import Dispatcher
from gateway.origin.connect import Connector, is_own_address
from gateway.origin.fetcher import Fetcher
from gateway.recording import Recording
from gateway.store.database import Database
from gateway.store.store import Store
from gateway.wire import pcap

_BACKLOG = 1024


@attrs.frozen(kw_only=True)
class Options:
    host: str = "127.0.0.1"
    port: int = 0
    air_port: int = 0
    db: Path | str = ":memory:"
    manual_clock: bool = False
    trace: Path | None = None
    pcap: Path | None = None
    settings: Settings = attrs.field(factory=Settings)


class Daemon:
    """Listens once built. If it cannot, it raises `Refused` and leaves nothing open."""

    def __init__(self, reactor: Any, options: Options) -> None:
        self._reactor, settings = reactor, options.settings
        address = address_of("127.0.0.1" if options.host.lower() == "localhost" else options.host)
        if address is None:
            raise Invalid(f"--host: {options.host!r} is not an IP address or localhost")
        shared = not address.is_loopback
        if shared and not settings.services:
            raise Invalid(
                f"--host {address} is reachable from other machines, so services need tokens:"
                " make one with `wapgate token` and pass --config"
            )
        rule = AllowRule(settings.allow, loopback=not shared, is_own_address=is_own_address)
        self._fetcher = Fetcher(reactor, Connector(reactor, rule, settings.ca_file), settings.origin_timeout)
        self._cleanup = ExitStack()
        with self._cleanup, ExitStack() as sockets:
            # Ports first, so that a taken one leaves no new database behind.
            http = sockets.enter_context(_bind(str(address), options.port, "--port"))
            air = sockets.enter_context(_bind(str(address), options.air_port, "--air-port"))
            self.port: int = http.getsockname()[1]
            self.air_port: int = air.getsockname()[1]
            rule.own_ports |= {self.port, self.air_port}
            trace = options.trace and self._record(options.trace, b'{"time"')
            capture = options.pcap and self._record(options.pcap, pcap.file_header(), pcap.file_header())
            store = Store(Database(options.db))
            self._cleanup.callback(store.close)
            self.gateway = Dispatcher(
                reactor,
                store,
                self._fetcher.fetch,
                settings,
                rule,
                manual_clock=options.manual_clock,
                host_name=socket.gethostname() if shared else "localhost",
                shared=shared,
            )
            if trace:
                self.gateway.trace.listeners.append(
                    lambda event: trace.write(msgspec.json.encode(event) + b"\n")
                )
            if capture:
                self.gateway.trace.capture = capture.write
            self.udp = UdpCarrier(self.gateway.routing, self.gateway.trace, rule, settings.udp_push_port)
            self._cleanup.callback(self.udp.close)
            self.gateway.routing.use_udp(self.udp)
            self._smpp = self._use_smsc(settings.smsc) if settings.smsc else None
            self.gateway.start()
            self._http = HttpServer(reactor, site(self.gateway, air_port=self.air_port, shared=shared))
            self._ports = [self._listen(http, self._http), self._listen(air, self.gateway.air)]
            if self._smpp:
                self._smpp.start()
            self._cleanup = self._cleanup.pop_all()
        host = "127.0.0.1" if address.is_unspecified and address.version == 4 else address
        self.url = f"http://[{host}]:{self.port}" if address.version == 6 else f"http://{host}:{self.port}"

    async def stop(self) -> None:
        """Answer what has been asked, commit, and close everything."""
        await defer.gatherResults([defer.maybeDeferred(port.stopListening) for port in self._ports])
        if self._smpp:
            await self._smpp.stop()
        self.gateway.stop()
        await self._turn()  # In which the last answers are written.
        for connection in self._http.connections:
            connection.transport.abortConnection()
        for link in self.gateway.air.links:
            link.transport.abortConnection()
        await self._fetcher.close()
        await self._turn()
        self._cleanup.close()

    def _use_smsc(self, smsc: Smsc) -> SmppCarrier:
        gateway = self.gateway
        carrier = SmppCarrier(self._reactor, gateway.routing, gateway.trace, gateway.clock, smsc)
        # More than a window, so that the link has work while the last batch is being committed.
        gateway.routing.use_smsc(carrier, room=4 * smsc.window, most_parts=smsc.max_parts)
        return carrier

    def _turn(self) -> defer.Deferred[None]:
        return task.deferLater(self._reactor, 0)

    def _record(self, path: Path, magic: bytes, header: bytes = b"") -> Recording:
        recording = Recording(self._reactor, path, magic, header)
        self._cleanup.callback(recording.close)
        return recording

    def _listen(self, bound: socket.socket, factory: protocol.ServerFactory) -> Any:
        return self._reactor.adoptStreamPort(bound.fileno(), bound.family, factory)


def _bind(host: str, port: int, option: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        bound = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as failure:
        why = os.strerror(failure.errno or 0).lower()
        raise Invalid(f"cannot listen on {host} port {port}: {why}; choose another with {option}") from None
    bound.setblocking(False)
    return bound
