"""Serve the samples on loopback, for use with `wapgate serve`."""

import threading
from contextlib import closing, suppress

import click

from gateway.client import DEFAULT_URL, Client
from hdml_samples.server import Origin
from hdml_samples.service import Samples

# Short, so that the phone gets a card about a silent gateway before its own request times out.
_GATEWAY_TIMEOUT = 5


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.option("--port", type=click.IntRange(0, 65535), default=8000, help="0 picks a free one.")
@click.option("--gateway", metavar="URL", default=DEFAULT_URL, envvar="WAPGATE_GATEWAY", show_envvar=True)
def main(port: int, gateway: str) -> None:
    """Serve the sample HDML services on 127.0.0.1 until Ctrl-C."""
    samples = Samples(Client(gateway, service="samples", timeout=_GATEWAY_TIMEOUT))
    try:
        origin = Origin(samples, port)
    except OSError as error:
        problem = f"cannot listen on 127.0.0.1 port {port}: {str(error.strerror).lower()}"
        raise click.ClickException(f"{problem}; choose another with --port") from None
    samples.base_url = origin.url
    with closing(origin), suppress(KeyboardInterrupt):
        click.echo(f"hdml_samples ready at {origin.url}/")
        threading.Event().wait()


if __name__ == "__main__":
    main()
