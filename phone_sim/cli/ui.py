"""The full-screen phone's command."""

import click

from phone_sim.cli.options import chosen, phone_options
from phone_sim.cli.phone import address


@click.command()
@click.argument("start", metavar="[URL-or-FILE]", required=False)
@phone_options
def ui(start: str | None) -> None:
    """Show the phone full screen, with its cache and air traffic.

    URL-or-FILE is its start page. Other commands act through this phone meanwhile.
    """
    from phone_sim.ui import launch
    from phone_sim.ui.app import PhoneApp

    options, url = chosen(), start and address(start)
    launch.need_terminal()
    launch.run(options, lambda handset: PhoneApp(handset, url))
