"""The full-screen phone's command."""

import click

from phone_sim.cli.options import charset_option, chosen, phone_options
from phone_sim.cli.phone import address


@click.command()
@click.argument("start", metavar="[URL-or-FILE]", required=False)
@charset_option
@phone_options
def ui(start: str | None, charset: str) -> None:
    """Show the phone full screen, with its cache and air traffic.

    URL-or-FILE is its start page; a local file needs no gateway. Other commands act through this phone
    meanwhile.
    """
    from phone_sim.ui import launch
    from phone_sim.ui.app import PhoneApp

    options, url = chosen(), start and address(start)
    launch.need_terminal()
    launch.run(options, lambda handset: PhoneApp(handset, url, charset))
