"""Each built-in policy does what its first line says."""

from random import Random

import pytest
from twisted.internet import task

from gateway.common.conditions import Cell, Impairments, NetworkConditions
from gateway.core.notification import Alert, Content
from gateway.core.policy import Retry
from gateway.policies import Policy
from phone_sim import lab
from phone_sim.lab.testbed import deck
from phone_sim.lab.virtual import VirtualReactor
from tests.network.queueing import age_without_replacement
from tests.network.testbed import URL, Updates
from tests.policies.testbed import PolicyTestbed


def test_the_default_spelled_out_gives_the_same_trace_as_no_policy():
    def trace(policy):
        field, random = PolicyTestbed(policy, preset="gsm", loss=0.2, sms_per_second=0.5), Random(1)
        phones = [field.add("alice"), field.add("bob", "packet")]
        for _ in range(150):
            field.send(
                path=random.choice("abc"),
                to=random.choice(["alice", "bob"]),
                ttl=random.choice([5, 600]),
                channel=random.choice(["push", "pull"]),
                invalidate=random.choice([None, "url"]),
            )
            if random.random() < 0.05:
                phones[0].modem.open_session().addErrback(lambda _: None)
            field.wait(random.expovariate(0.5))
        return [(each["t"], each["event"], each.get("hex"), each.get("reason")) for each in field.traced]

    plain = trace(None)
    assert {"replaced", "expired", "delivered", "lost"} <= {event for _, event, _, _ in plain}
    assert trace("default") == plain


class TestRetry:
    def test_an_unacknowledged_push_is_sent_again_as_configured(self):
        field = PolicyTestbed(retry=Retry(first=4000, factor=1.5, max=10_000), loss=1)
        field.add()
        field.send()
        field.wait(40)
        assert field.sent_at() == [0, 4, 10, 19, 29, 39]

    @pytest.mark.parametrize(("first", "messages"), [(15, 2), (45, 1)])
    def test_one_longer_than_the_round_trip_ends_needless_repeats(self, first, messages):
        field = PolicyTestbed(retry=Retry(first=first * 1000), latency=20)
        field.add()
        field.send()
        field.wait(100)
        assert len(field.sent_at()) == messages


class TestPriority:
    def test_the_most_urgent_passes_those_that_wait_for_its_line(self):
        field = PolicyTestbed("priority", bit_rate=800)
        field.add()
        for title, urgency in ("a", "low"), ("b", "low"), ("c", "medium"), ("d", "high"), ("e", "medium"):
            field.alert(title, urgency)
        field.wait(10)
        assert "".join(title for title, _ in field.alerts()) == "adceb"

    def test_it_passes_other_phones_at_the_sms_centre(self):
        field = PolicyTestbed("priority", sms_per_second=1)
        for name, urgency in ("a", "medium"), ("b", "medium"), ("c", "low"), ("d", "high"):
            field.add(name)
            field.alert("hi", urgency, to=name)
        field.wait(10)
        assert [field.arrivals(name) for name in "abcd"] == [[0], [2], [3], [1]]

    @pytest.mark.parametrize(("head_start", "arrives"), [(0, []), ("5s", [12])])
    def test_a_head_start_keeps_the_least_urgent_from_starving(self, head_start, arrives):
        field = PolicyTestbed("priority", {"head_start": head_start}, sms_per_second=1)
        field.add()
        field.alert("first"), field.alert("low", "low")
        for number in range(30):
            field.alert(str(number), "high")
            field.wait(0.95)
        assert [at for title, at in field.alerts() if title == "low"] == arrives


class TestBatching:
    def test_all_go_when_the_first_has_waited(self):
        field = PolicyTestbed("batching", {"wait": "1m"})
        field.add()
        for title in "abc":
            held = field.alert(title)
            field.wait(10)
        reason = field.gateway.queue.explain(held, known=True)
        assert reason == "held by the gateway's policy until 2000-01-01T00:01:20Z"
        field.wait(40)
        field.alert("next")
        field.wait(600)
        assert field.alerts() == [("a", 60), ("b", 60), ("c", 60), ("next", 130)]

    def test_a_full_batch_or_an_urgent_one_goes_at_once_with_the_rest(self):
        field = PolicyTestbed("batching", {"size": 3})
        field.add()
        for title, urgency in [*((each, "low") for each in "abcd"), ("e", "high")]:
            field.alert(title, urgency)
            field.wait(1)
        assert field.alerts() == [("a", 2), ("b", 2), ("c", 2), ("e", 4), ("d", 4)]

    def test_a_url_that_keeps_changing_is_not_held_for_ever(self):
        field = PolicyTestbed("batching")
        field.add()
        for number in range(10):
            field.send(str(number))
            field.wait(7)
        assert field.alerts() == [("8", 60)]

    def test_a_batch_stays_together_on_a_slow_line(self):
        field = PolicyTestbed("batching", bit_rate=800)
        field.add()
        for title in "abc":
            field.alert(title)
            field.wait(20)
        field.wait(5)
        assert [title for title, _ in field.alerts()] == ["a", "b", "c"]


class TestWakeUpThenPull:
    def test_one_short_message_brings_one_call_for_all_that_waits(self):
        field = PolicyTestbed("wake-up-then-pull", preset="gsm", sms=Impairments(loss=0))
        field.add()
        sent = [field.alert(title, channel="pull") for title in "abc"]
        field.wait(10)
        assert "has been asked to dial" in field.gateway.queue.explain(sent[2], known=True)
        field.wait(600)
        assert {each.state for each in sent} == {"delivered"}
        assert (len(field.events("wake_up")), len(field.sent_at()), field.trace.calls) == (1, 1, 1)
        field.alert("later", channel="pull")
        assert field.sent_at() == [0, 610]

    def test_a_lost_wake_up_is_repeated_with_back_off(self):
        field = PolicyTestbed("wake-up-then-pull", {"jitter": 0}, loss=1)
        field.add()
        sent = field.alert("a", channel="pull")
        field.wait(150)
        field.network.configure(NetworkConditions())
        field.wait(600)
        assert (field.sent_at(), sent.state) == ([0, 45, 105, 195], "delivered")

    def test_a_phone_whose_dial_was_blocked_is_asked_again(self):
        cells = (Cell(name="town", channels=1),)
        field = PolicyTestbed("wake-up-then-pull", {"jitter": 0}, cell="town", cells=cells)
        field.add(), field.add("bob")
        field.alert("a", channel="pull", to="bob"), field.alert("a", channel="pull")
        field.wait(100)
        assert (field.trace.blocked_calls, field.alerts()) == (1, [("a", 45)])

    def test_a_crowd_that_was_blocked_together_is_not_woken_together(self):
        """In step, each of the nine rounds that fit in the TTL serves only the cell's seven channels."""
        sets = {"phones.count": 70, "traffic.channel": "pull", "gateway.policy": "wake-up-then-pull"}
        in_step = lab.run("flash-crowd", set={**sets, "gateway.parameters.jitter": 0}, once=True)
        assert in_step.summary["arrived"] == 63
        assert lab.run("flash-crowd", set=sets, once=True).summary["arrived"] == 70

    def test_a_failing_origin_does_not_keep_the_phone_dialling(self):
        field = PolicyTestbed("wake-up-then-pull")
        field.serve = lambda request: deck(request.url, "down", 503)
        field.add()
        field.alert("a", channel="pull")
        field.wait(3600)
        assert 5 < field.trace.calls < 12

    def test_no_wake_up_goes_to_a_packet_phone_or_for_what_is_not_urgent(self):
        field = PolicyTestbed("wake-up-then-pull", latency=1)
        field.add(), field.add("bob", "packet")
        sent = field.alert("a", "low", channel="pull"), field.alert("a", channel="pull", to="bob")
        field.wait(600)
        assert ([each.state for each in sent], field.events("wake_up")) == (["pending", "delivered"], [])

    def test_it_can_wait_first_and_turn_pushes_into_pulls(self):
        field = PolicyTestbed("wake-up-then-pull", {"wait": "2m", "pushes_too": True})
        field.add()
        sent = field.alert("a")
        field.wait(600)
        assert (sent.content.channel, field.alerts(), len(field.seen("cached"))) == ("pull", [("a", 120)], 1)


class TestKeepOldest:
    def test_those_that_find_one_waiting_are_dropped(self):
        field = PolicyTestbed("keep-oldest", sms_per_second=1, latency=0.1)
        field.add()
        sent = [field.send(title) for title in "abcd"]
        field.wait(10)
        assert [each.state for each in sent] == ["delivered", "delivered", "replaced", "replaced"]
        assert sent[2].reason == "the gateway's policy kept an older notification in its place"

    def test_its_age_is_that_of_a_queue_of_one_without_replacement(self):
        """M/M/1/2, at a load of 3. With replacement it is 2.16 s."""
        field, sizes = PolicyTestbed("keep-oldest", bit_rate=8 * 2500), Random(2)
        field.serve = lambda request: deck(request.url, "x" * round(sizes.expovariate(1 / 2500) - 150))
        updates = Updates(field, [field.add(network="packet")], "pull")
        field.wait(1)
        assert updates.run(3, 500).mean_age == pytest.approx(age_without_replacement(3), rel=0.08)


class TestQuietHours:
    @pytest.mark.parametrize(
        ("parameters", "sent", "arrives"),
        [
            ({}, 1, 7),
            ({}, 7, 7),
            ({}, 21.5, 21.5),
            ({}, 22, 31),
            ({"start": "12:00", "end": "14:00"}, 13, 14),
            ({"start": "12:00", "end": "14:00"}, 1, 1),
            ({"zone": "America/New_York", "end": "6:30"}, 4, 11.5),
        ],
    )
    def test_an_alert_waits_for_the_morning(self, parameters, sent, arrives):
        field = PolicyTestbed("quiet-hours", parameters)
        field.add()
        field.wait(sent * 3600)
        field.alert("a")
        field.wait(12 * 3600)
        assert field.alerts() == [("a", arrives * 3600)]

    def test_what_is_urgent_or_silent_goes_at_once_and_what_expires_says_why(self):
        field = PolicyTestbed("quiet-hours")
        field.add()
        held = field.wait_for(field.submit("alice", Content(URL, alert=Alert("a")), 60_000))
        sent = (
            field.alert("b", "high"),
            field.wait_for(field.submit("alice", Content(URL + "c", invalidate="url"))),
        )
        field.wait(60)
        assert [each.state for each in sent] == ["delivered", "delivered"]
        assert held.reason == "its TTL of 1m ran out: the gateway's policy held it"


def test_keeping_both_delivers_every_version_whose_fetch_has_begun():
    class Patient(Policy):
        def keep(self, old, new):
            return "both" if old.attempts else "new"

    field = PolicyTestbed(Patient)
    field.serve = lambda request: task.deferLater(VirtualReactor(field.timeline), 2, deck, request.url, "x")
    field.add(network="packet")
    for number in range(10):
        field.send(str(number), channel="pull")
        field.wait(1)
    assert field.alerts() == [(str(number), number + 2) for number in range(9)]
