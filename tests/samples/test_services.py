import shlex

import pytest

from gateway.client import Client
from hdml_samples.service import Samples

pytestmark = pytest.mark.usefixtures("samples")


def add(name):
    return f"3 {shlex.quote(f'text:{name}')} accept 2 text:5550199 accept text:1234 accept accept"


def test_a_watcher_is_alerted_and_sees_the_new_price(samples, site, alice, bob):
    assert alice.go(site, "1 2 soft1 1").lines == ["Watching BOLT."]
    assert alice.press("accept").lines[0] == "BOLT 17.85"
    bob.go(site, "1 2 soft1 1")
    stock, _ = samples.stocks.move("bob")
    assert stock.headline != "BOLT 17.85"
    assert alice.titles == bob.titles == [stock.headline]
    assert site + stock.path not in alice.cache
    assert alice.open().lines[0] == stock.headline
    assert f"2 {stock.headline}*" in alice.press("accept").lines


def test_alerts_can_be_switched_off(samples, site, alice):
    alice.go(f"{site}/quote.hdml", "soft1 1 accept")
    assert alice.press("soft1 2").lines == ["No more alerts for ACME."]
    samples.stocks.move("bob")
    assert alice.inbox == []


def test_a_subscriber_whose_name_is_not_ascii_is_known_by_it(gateway, site):
    phone = gateway.phone("zoë", network="packet")
    assert phone.go(site, "4 1").lines[0].startswith(phone.titles[0])


def test_one_pull_brings_the_latest_scores_to_read_with_no_session(samples, alice):
    for _ in range(3):
        match, _ = samples.scores.goal("alice")
    assert alice.cache == {}
    assert alice.connect() == 1
    assert alice.titles == [match.headline]
    assert f"{match.id} {match.headline}" in alice.open().lines
    screen = alice.press(match.id)
    assert (screen.from_cache, screen.lines[-1]) == (True, match.latest)
    assert not alice.in_session


def test_the_next_page_of_places_is_prefetched(site, alice):
    assert alice.go(site, "3 1").lines[1] == "1 Anchor Cafe"
    screen = alice.press("soft1")
    assert (screen.from_cache, screen.lines[1:]) == (True, ["1 Noodle Bar", "2 Spoke & Chain"])
    assert "soft1" not in screen.softkeys


def test_a_cookie_remembers_each_subscribers_last_search(site, alice, bob):
    assert alice.go(site, "3 2 'text:e & c' accept").lines[1:] == ["1 Spoke & Chain"]
    alice.press("home")
    assert alice.go(site, "3 2").lines[-1] == "e & c"
    assert "e & c" not in bob.go(site, "3 2").lines


def test_a_place_can_be_called_and_bookmarked(site, alice):
    assert "555-0101" in alice.go(site, "3 1 1 send").notice
    alice.press("mark")
    assert alice.handset.bookmarks.items == {f"{site}/directory/place.hdml?id=1": "Anchor Cafe"}


def test_a_new_place_invalidates_other_readers_caches_with_no_alert(site, alice, bob):
    bob.go(site, "3 1")
    assert alice.go(f"{site}/directory/index.hdml", add("Abbey Toys")).lines == ["Added Abbey Toys."]
    assert alice.press("accept").lines == ["Abbey Toys", "555-0199", "shop"]
    assert not [url for url in bob.cache if "/directory/" in url]
    assert bob.inbox == []
    assert bob.go(site, "3 1").lines[1] == "1 Abbey Toys"


@pytest.mark.parametrize("name", ['<B>"$pin" &amp; $$', "{id} --> é 寿司", "</HDML>"])
def test_what_a_user_types_stays_text(site, bob, name):
    screen = bob.go(f"{site}/directory/index.hdml", f"{add(name)} accept")
    assert screen.lines[0] == screen.title == name


def test_only_its_pin_removes_a_place(site, alice):
    alice.go(f"{site}/directory/index.hdml", f"{add('Abbey Toys')} accept")
    assert alice.press("delete text:9999").lines[-1] == "****"
    assert alice.press("accept").lines == ["That is not the PIN of Abbey Toys."]
    assert alice.press("accept clear clear clear clear text:1234 accept").lines == ["Removed Abbey Toys."]
    assert alice.press("accept 1").lines[1] == "1 Anchor Cafe"


def test_the_form_can_be_left_half_way(site, alice):
    assert alice.go(site, "3 3 text:Abbey accept soft2").lines[0] == "Directory"


def test_a_deck_outside_the_directory_may_not_lead_to_its_form(site, bob, serve_origin):
    def other(environ, start_response):
        start_response("200 OK", [("Content-Type", "text/x-hdml")])
        action = f"<ACTION TYPE=ACCEPT TASK=GO DEST={site}/directory/add.hdml>"
        return [f"<HDML VERSION=3.0><DISPLAY>{action}Hi</DISPLAY></HDML>".encode()]

    assert "Access Control Error" in bob.go(serve_origin(other), "accept").error


@pytest.mark.parametrize(("keys", "minutes"), [("1", 5), ("3 text:7 accept", 7)])
def test_a_reminder_comes_when_it_is_due(gateway, site, alice, keys, minutes):
    assert alice.go(site, f"3 1 2 soft1 {keys}").lines == [f"Reminder set for {minutes} min from now."]
    assert alice.press("accept").lines[0] == "City Library"
    gateway.advance(minutes * 60 - 1)
    assert alice.inbox == []
    gateway.advance(1)
    assert alice.titles == ["Call City Library"]
    assert alice.open().lines[1] == "555-0102"


def test_the_actions_fired_from_a_deck_use_each_kind_of_notification(gateway, site, bob):
    for number in "1234":
        bob.go(f"{site}/fire.hdml", number)
    made = [(each.channel, bool(each.alert), each.invalidate, each.state) for each in gateway.notifications()]
    assert made[::-1] == [
        ("push", True, "url", "delivered"),
        ("pull", True, None, "delivered"),
        ("push", False, "prefix", "delivered"),
        ("push", True, None, "scheduled"),
    ]


def test_a_refusal_shows_on_a_card_and_browsing_goes_on(gateway, serve_origin, alice):
    with Client(gateway.url, token="unknown") as client:
        refused = Samples(client)
        site = refused.base_url = serve_origin(refused)
        [line] = alice.go(site, "4 1").lines
        assert line.startswith("Could not notify: ")
        assert "token" in line
        assert alice.go(site, f"3 {add('Abbey Toys')}").lines == [f"Added Abbey Toys. {line}"]
        assert alice.press("accept").lines[0] == "Abbey Toys"


def test_the_logo_is_drawn(site, alice):
    drawn = "".join(span.text for span in alice.go(site, "soft1").rows[0])
    assert any("\u2801" <= character <= "\u28ff" for character in drawn)
