"""`wapgate serve`, and `wapgate token` for its configuration."""

import functools
import gc
import json
import os
import sys
from pathlib import Path
from typing import Any

import click

_PORT = click.IntRange(0, 65535)
_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command(context_settings={"show_default": True})
@click.option(
    "--host", default="127.0.0.1", help="The address to listen on. Beyond loopback, tokens are needed."
)
@click.option("--port", type=_PORT, default=4445, help="For HTTP. 0 picks a free one.")
@click.option("--air-port", type=_PORT, help="For simulated phones.  [default: 4446; a free one with --port]")
@click.option(
    "--db",
    default="wapgate.db",
    envvar="WAPGATE_DB",
    show_envvar=True,
    metavar="FILE|URL",
    help="A SQLite file, a postgresql:// URL that any number of nodes can share, or :memory:.",
)
@click.option("--config", type=_FILE, metavar="FILE.toml", help="Settings, services and their tokens.")
@click.option(
    "--clock",
    type=click.Choice(["real", "manual"], case_sensitive=False),
    default="real",
    help="A manual clock moves only when told to.",
)
@click.option(
    "--network",
    type=click.Choice(["ideal", "gsm", "cdpd", "gprs"], case_sensitive=False),
    help="A preset for the simulated network. `wapgate network` changes it later.  [default: ideal]",
)
@click.option(
    "--policy",
    metavar="NAME|FILE.py:CLASS",
    help="Decide what is replaced, held and sent next. It runs that code. `wapgate policies` lists names.",
)
@click.option("--trace", type=_FILE, metavar="FILE.jsonl", help="Append every event to this file.")
@click.option("--pcap", type=_FILE, help="Append all air traffic to this file, for Wireshark.")
@click.option(
    "--allow",
    multiple=True,
    metavar="TARGET",
    help="Also contact this host, *.domain, address, network or 'public', with optional :port. Repeatable.",
)
@click.option("--wsp", is_flag=True, help="Serve real WAP clients: WSP on two UDP ports.")
@click.option(
    "--wsp-host", help="The address for WSP.  [default: --host if that is loopback, else 127.0.0.1]"
)
@click.option(
    "--wsp-port",
    type=_PORT,
    help="For connectionless WSP; sessions take the next. 0 picks free ones.  [default: 9200]",
)
@click.option(
    "--wsp-client",
    "wsp_clients",
    multiple=True,
    metavar="NETWORK",
    help="Answer WSP only from this address or network. Needed beyond loopback. Repeatable.",
)
@click.option(
    "--smsc",
    metavar="smpp://ID[:PASSWORD]@HOST[:PORT]",
    help="Send pushes for phone numbers to this SMS centre. The password is safer in --config.",
)
def serve(
    config: Path | None,
    clock: str,
    network: str | None,
    policy: str | None,
    allow: tuple[str, ...],
    smsc: str | None,
    air_port: int | None,
    db: str,
    **given: Any,
) -> None:
    """Run the gateway."""
    import attrs
    from msgspec import structs
    from twisted.internet import defer, reactor
    from twisted.logger import Logger

    from gateway import __version__
    from gateway import config as configuration
    from gateway.cli import logs
    from gateway.common.allow import Target
    from gateway.common.clock import use_monotonic_time
    from gateway.daemon import Daemon, Options
    from gateway.http.after_reads import call_after_reads
    from gateway.store.opening import is_url

    if not db:
        raise click.ClickException("--db: must be the path of a SQLite file, or a postgresql:// URL")
    if not given["wsp"] and (given["wsp_host"], given["wsp_port"], given["wsp_clients"]) != (None, None, ()):
        raise click.UsageError("--wsp-host, --wsp-port and --wsp-client need --wsp")
    if given["wsp_port"] is None:
        given["wsp_port"] = 9200
    settings = configuration.load(config, smsc, policy)
    settings = attrs.evolve(settings, allow=(*settings.allow, *map(Target.parse, allow)))
    if network:
        settings = attrs.evolve(settings, network=structs.replace(settings.network, preset=network))
    if air_port is None:  # Phones ask for it, so a second gateway needs only another --port.
        air_port = 4446 if given["port"] == 4445 else 0
    options = Options(
        settings=settings,
        manual_clock=clock == "manual",
        air_port=air_port,
        db=db if is_url(db) or db == ":memory:" else Path(db).absolute(),
        **given,
    )

    logs.begin()
    os.umask(os.umask(0) | 0o007)  # The database holds subscribers' cookies and the Web Push key.
    _allow_many_connections()
    _skip_log_contexts()
    gc.disable()  # Loading a large queue makes no garbage.
    running = use_monotonic_time(reactor)
    call_after_reads(running)
    daemon = Daemon(running, options)
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()
    sys.setswitchinterval(0.0005)  # While a thread compiles a deck, each system call waits this long.
    log = Logger()

    def announce() -> None:
        _stop_on_signals(running)
        wsp = "WSP ports {} and {}, ".format(*daemon.wsp_ports) if daemon.wsp else ""
        secure = f"UP.Link secure port {daemon.secure_port}, " if daemon.secure_port else ""
        ports = f"air port {daemon.air_port}, {secure}{wsp}{clock} clock, {daemon.url}"
        click.echo(f"wapgate ready: {ports}")
        log.info("started version {version}: {ports}", version=__version__, ports=ports)
        for line in logs.summary(daemon, options):
            log.info("{line}", line=line)
        if config is None and Path("wapgate.toml").exists():
            log.warn("./wapgate.toml is not used; to use it, add --config wapgate.toml")
        if daemon.is_exposed:
            log.warn("tokens will cross the network in clear; see [tls] in the configuration")

    async def stop() -> None:
        log.info("stopping")
        await daemon.stop()
        new, live = daemon.gateway.statistics.accepted, daemon.gateway.backend.usage.live
        log.info("stopped, having accepted {new}; {live} wait", new=new, live=live)

    running.addSystemEventTrigger("before", "shutdown", lambda: defer.ensureDeferred(stop()))
    running.callWhenRunning(announce)
    running.run()


def _stop_on_signals(reactor: Any) -> None:
    """Twisted's own handlers answer a second signal with a traceback."""
    import signal

    stop_once = functools.cache(reactor.stop)
    hang_up = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]  # As under nohup.
    for number in signal.SIGTERM, signal.SIGINT, *hang_up:
        signal.signal(number, lambda *_: reactor.callFromThread(stop_once))


def _skip_log_contexts() -> None:
    """Twisted's logging context for each read costs a twentieth of a push, and our log shows none of it."""
    from twisted.python import log

    log.callWithLogger = lambda logger, function, *arguments: function(*arguments)


def _allow_many_connections() -> None:
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 10_240 if hard == resource.RLIM_INFINITY else hard  # macOS refuses more than that.
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


@click.command()
@click.argument("service")
@click.option(
    "--prefix", "prefixes", multiple=True, metavar="URL", help="It may notify URLs under this. Repeatable."
)
@click.option(
    "--operator", is_flag=True, help="It may also use the clock, subscribers, metrics and the whole trace."
)
@click.option(
    "--topic",
    "patterns",
    multiple=True,
    metavar="PATTERN",
    help="It may use topics such as news/#. Repeatable.",
)
@click.option("--send-only", is_flag=True, help="It may submit, but not query or delete.")
@click.option("--rate", metavar="N/PERIOD", help="The most notifications it may submit, such as 600/m.")
def token(
    service: str,
    prefixes: tuple[str, ...],
    patterns: tuple[str, ...],
    operator: bool,
    send_only: bool,
    rate: str | None,
) -> None:
    """Make a service's token.

    Prints the service's table for the configuration file, which holds only a hash. The token itself
    goes to standard error, so you can append the rest: wapgate token NAME --prefix URL >> wapgate.toml
    """
    from gateway.common import tokens, urls
    from gateway.common.rates import Rate
    from gateway.common.text import check_line
    from gateway.core import topics

    if not (prefixes or patterns or operator) or (operator and send_only):
        raise click.UsageError("give --prefix or --topic, with or without --send-only; or give --operator")
    secret = tokens.new_token()
    table = {
        "token_sha256": tokens.digest(secret),
        "prefixes": [urls.normalise_prefix(prefix, "--prefix") for prefix in prefixes],
        "topics": topics.check_patterns(patterns, "--topic"),
        "operator": operator,
        "send_only": send_only,
        "rate": rate is not None and str(Rate.parse(rate, "--rate")),
    }
    spell = functools.partial(json.dumps, ensure_ascii=False)  # These values are written alike in TOML.
    click.echo(f"\n[services.{spell(check_line(service, 'service'))}]")
    for key, value in table.items():
        if value or key == "prefixes":
            click.echo(f"{key} = {spell(value)}")
    click.echo(f"Token for {service}, shown only now: {secret}", err=True)
