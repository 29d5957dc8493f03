import socket

import pytest

from gateway.bearers.smpp_settings import Smsc
from gateway.config import Settings
from tests.bearers.centre import Centre


@pytest.fixture
def closed_centre():
    """It refuses connections until it is opened."""
    centre = Centre()
    yield centre
    centre.close()


@pytest.fixture
def centre(closed_centre):
    closed_centre.open()
    return closed_centre


@pytest.fixture
def sms_gateway(closed_centre, make_gateway):
    """Starts a gateway that uses the centre. Takes `Smsc` fields, and daemon options as a dict."""

    def make(options=None, **fields):
        usual = {"host": "127.0.0.1", "system_id": "wapgate", "password": "secret", "pause": 10}
        smsc = Smsc(port=closed_centre.port, **usual | fields)
        return make_gateway(settings=Settings(smsc=smsc), **options or {})

    return make


@pytest.fixture
def push_port():
    """A handset's port for connectionless pushes."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as port:
        port.bind(("127.0.0.1", 0))
        port.settimeout(10)
        yield port
