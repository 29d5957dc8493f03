import signal
import socket
import subprocess
import sys

from click.testing import CliRunner

from hdml_samples.__main__ import main


def test_the_module_serves_and_notifies_until_interrupted(gateway, bob):
    command = [sys.executable, "-m", "hdml_samples", "--port", "0", "--gateway", gateway.url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            line = server.stdout.readline()
            assert "ready" in line
            url = line.split()[-1]
            assert bob.go(f"{url}quote.hdml").lines[0] == "ACME 42.10"
            bob.go(url, "4 1")
            assert [entry.url for entry in bob.inbox] == [f"{url}quote.hdml"]
            server.send_signal(signal.SIGINT)
            assert server.communicate(timeout=10) == ("", "")
            assert server.returncode == 0
        finally:
            server.kill()


def test_a_taken_port_is_one_line(gateway):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = CliRunner().invoke(main, ["--port", str(port), "--gateway", gateway.url])
    [line] = result.output.splitlines()
    assert result.exit_code == 1
    assert f"port {port}: address already in use" in line
