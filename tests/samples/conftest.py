import pytest

from hdml_samples.service import Samples


@pytest.fixture
def samples(gateway, serve_origin):
    samples = Samples(gateway)
    samples.base_url = serve_origin(samples)
    return samples


@pytest.fixture
def site(samples):
    return samples.base_url


@pytest.fixture(params=["standard", "classic"])
def alice(request, gateway):
    return gateway.phone("alice", model=request.param)


@pytest.fixture
def bob(gateway):
    return gateway.phone("bob", network="packet")
