"""The commands that need no running gateway."""

import click


@click.command()
def demo() -> None:
    """Start a gateway, a sample service and two phones, and show what happens."""
    from phone_sim.lab import demo

    demo.run()


COMMANDS = (demo,)
