"""Running scenarios. The lab is imported only once one of these commands is chosen."""

import atexit
import gc
import time
from pathlib import Path

import click

from gateway.command_line import json_line, wants_json
from gateway.common.characters import columns, printable
from gateway.common.errors import Invalid
from phone_sim.cli.options import phone_options
from phone_sim.errors import PhoneError

_REDRAW_EVERY = 0.2  # Seconds.
_SWITCHES = {
    "trace": "Write trace.jsonl.",
    "pcap": "Write air.pcap.",
    "notifications": "Write notifications.csv.",
    "report": "Write report.html.",
}


@click.command(
    params=[
        click.Option([f"--{name}/--no-{name}"], default=None, help=help) for name, help in _SWITCHES.items()
    ]
)
@click.argument("name", metavar="NAME-or-FILE")
@click.option("--seed", type=int, metavar="N", help="Of every random choice.  [default: the file's, or 1]")
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), metavar="DIR", help="[default: results/NAME]"
)
@click.option("--set", "sets", multiple=True, metavar="KEY=VALUE", help="Such as traffic.ttl=30m.")
@click.option(
    "--sweep", "sweeps", multiple=True, metavar="KEY=A,B,...", help="Run with each of these values."
)
@click.option("--seeds", type=int, metavar="N", help="Run with this many seeds, for confidence intervals.")
@click.option("--once", is_flag=True, help="Ignore the file's [sweep].")
@click.option(
    "--jobs",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="Processes to share the work.  [default: all cores]",
)
@phone_options.listing("json")
def run(
    name: str,
    seed: int | None,
    out: Path | None,
    sets: tuple[str, ...],
    sweeps: tuple[str, ...],
    seeds: int | None,
    once: bool,
    jobs: int | None,
    **switches: bool | None,
) -> None:
    """Run a scenario in virtual time. `scenarios` lists the built-in ones.

    --json prints the summary as JSON. The exit code is 1 if an expectation fails, and 2 for a mistake in
    the scenario.
    """
    from rich import progress
    from rich.console import Console

    from phone_sim.lab.scenarios import files, labels, plan, study, terminal, workers

    _refuse_phone_options()
    atexit.register(gc.freeze)  # Or Python spends a fifth of a second collecting garbage on its way out.
    flags = {"seed": seed, "sweep.seeds": seeds, **{f"output.{key}": on for key, on in switches.items()}}
    sets += tuple(f"{key}={labels.spelled(value)}" for key, value in flags.items() if value is not None)
    try:
        planned = plan.load(name, sets, sweeps, once=once)
    except Invalid as error:
        mistake = click.ClickException(printable(str(error)))
        mistake.exit_code = 2  # type: ignore[misc]
        raise mistake from None
    folder, errors = out or Path("results", planned.name), Console(stderr=True)
    for caution in planned.cautions:
        click.echo(f"Warning: {printable(caution)}", err=True)
    parts = *progress.Progress.get_default_columns(), progress.TimeElapsedColumn()
    # It draws only when told, since a process with a second thread cannot fork its workers.
    with progress.Progress(
        *parts, console=errors, transient=True, auto_refresh=False, disable=not errors.is_terminal
    ) as bar:
        task = bar.add_task(f"{planned.runs} runs" if planned.runs > 1 else "Running", total=1)
        shown_at = 0.0

        def show(done: float) -> None:
            nonlocal shown_at
            if (done == 1 and not bar.finished) or time.monotonic() > shown_at + _REDRAW_EVERY:
                shown_at = time.monotonic()
                bar.update(task, completed=done, description="Finishing" if done == 1 else None, refresh=True)

        try:
            result = study.conduct(planned, folder, jobs or workers.cores(), show)
        except OSError as error:
            raise PhoneError(f"cannot write {error.filename or folder}: {error.strerror}") from None
    if wants_json():
        click.echo(files.summary_json(result), nl=False)
    else:
        console = Console(highlight=False)
        if not console.is_terminal:
            console.width = 200  # A file or a pipe has no edge to fold figures at.
        terminal.show(result, console)
        written = [each for each in (*files.NAMES, "runs") if (folder / each).exists()]
        click.echo(
            "\n" + terminal.encodable(printable(f"In {folder}: {', '.join(written)}"), console.encoding)
        )
    if not all(check.passed for point in result.points for run in point.runs for check in run.summary.checks):
        raise click.exceptions.Exit(1)


def _refuse_phone_options() -> None:
    """They would be ignored, and the figures taken for what they are not."""
    context = click.get_current_context()
    for each in filter(None, (context, context.parent)):
        for option in "network", "model":
            if each.get_parameter_source(option) is click.core.ParameterSource.COMMANDLINE:
                raise click.UsageError(f"a scenario has its own phones; use --set phones.{option}=...")


@click.command()
@click.argument("name", required=False)
@phone_options.listing("json")
def scenarios(name: str | None) -> None:
    """List the built-in scenarios, or print one to copy and change."""
    import tomllib

    from phone_sim.lab.scenarios.plan import BUILT_IN, source

    if name is None:
        rows = [(each, tomllib.loads(source(each))["description"]) for each in BUILT_IN]
        click.echo(json_line({"scenarios": dict(rows)}) if wants_json() else "\n".join(columns(rows)))
    elif name in BUILT_IN:
        text = source(name)
        click.echo(json_line(tomllib.loads(text)) if wants_json() else text.removesuffix("\n"))
    else:
        raise click.BadParameter(f"choose from {', '.join(BUILT_IN)}", param_hint="NAME")


COMMANDS = (run, scenarios)
