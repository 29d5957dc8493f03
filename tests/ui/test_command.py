import asyncio
import os
import pty
import socket
import subprocess
import sys

from tests.ui.driver import in_loop

PHONE_SIM = [sys.executable, "-c", "from phone_sim.cli.main import main; main()"]


def command(options, *words):
    return [*PHONE_SIM, "--gateway", options.gateway, "--state", str(options.state), *words]


@in_loop
async def test_a_command_from_another_process_acts_through_it(ui, options, gateway, site):
    async with ui() as user:
        gateway.send("alice", alert="In the way")
        await user.sees("View it now?")
        go = command(options, "go", site, "--keys", "1 text:Ann")
        assert "Ann" in await asyncio.to_thread(subprocess.check_output, go, text=True)
        await user.sees("Name: Ann")
        await user.press("enter")
        await user.sees("Hello Ann!")


def test_without_a_terminal_it_says_so(options):
    done = subprocess.run(command(options, "ui"), stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    [line] = done.stderr.splitlines()
    assert "needs a terminal" in line


def test_without_a_gateway_it_says_so(tmp_path):
    ours, theirs = pty.openpty()
    with socket.socket() as unused, os.fdopen(ours), os.fdopen(theirs):
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        words = [*PHONE_SIM, "--gateway", url, "--state", str(tmp_path), "ui"]
        done = subprocess.run(
            words, stdin=theirs, stdout=theirs, stderr=subprocess.PIPE, text=True, timeout=30
        )
    assert done.returncode == 1
    assert done.stderr == f"Error: no gateway answers at {url}; start one with `wapgate serve`\n"
