"""Pulls that another node accepts coalesce as they do on the node that has the phone."""

import pytest

from tests.support.waiting import ended, until


@pytest.fixture
def phone(b):
    return b.phone(network="packet")


@pytest.fixture
def pull(site, phone):
    """Sends the next version, and waits until its fetch has reached an origin that holds its answer."""
    url = site.page("quote", held=True)

    def pull(node, title):
        record = node.send("alice", url, channel="pull", alert=title)
        site.arrivals.get(timeout=10)
        return record

    return pull


def states(node, records):
    return [node.status(each.id).state for each in records]


@pytest.mark.parametrize("senders", ["aaaaa", "ababa", "babab", "bbbaa"])
def test_a_fetch_is_not_cancelled_twice_running(a, b, site, phone, pull, senders):
    sent = [pull({"a": a, "b": b}[node], str(n)) for n, node in enumerate(senders)]
    assert states(a, sent) == states(b, sent) == ["replaced", "pending", "replaced", "replaced", "pending"]
    site.release()
    assert ended(a, sent[-1]).state == "delivered"
    assert phone.titles == ["4"]


@pytest.mark.parametrize("how", ["deleting the newest", "deleting the URL", "a push", "switching off"])
def test_the_spared_one_is_given_up_as_on_one_node(a, site, phone, pull, how):
    _, spared, newest = (pull(a, title) for title in "012")
    assert states(a, [spared, newest]) == ["pending"] * 2
    if how == "deleting the newest":
        a.delete(newest.id)
    elif how == "deleting the URL":
        assert a.delete_matching("alice", url=newest.url) == 2
    elif how == "a push":
        a.send("alice", newest.url, alert="push")
    else:
        phone.switch_off()
    assert ended(a, spared).state == ("deleted" if how == "deleting the URL" else "replaced")


def test_the_spared_one_ends_when_its_node_does(a, b, pull):
    _, spared, newest = (pull(a, title) for title in "012")
    b.close()
    until(lambda: states(a, [spared, newest]) == ["replaced", "pending"])


def test_a_url_that_another_node_changes_often_keeps_its_place(a, b, site, phone, monkeypatch):
    monkeypatch.setattr("gateway.core.delivery.PULL_WINDOW", 1)
    a.send("alice", site.page("slow", held=True), channel="pull")
    for path in "often", "once", "often":
        last = a.send("alice", site / path, channel="pull")
        b.status(last.id)  # The phone's node has seen it.
    site.release()
    until(lambda: len(site.paths) == 3)
    assert site.paths == ["/slow", "/often", "/once"]
