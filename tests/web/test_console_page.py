"""The console, in Chromium."""

from functools import partial

import pytest
from playwright.sync_api import Error, expect

from gateway.client import Alert, Client, GatewayError, Submission
from gateway.common import tokens
from gateway.config import Service, Settings
from gateway.store import notifications
from tests.web.browsers import call, enter

pytest_plugins = ["tests.web.chromium"]

URL = "http://127.0.0.1/quote.hdml"


def press(tab, name):
    tab.get_by_role("button", name=name, exact=True).last.click()


def follow(tab, name):
    tab.get_by_role("link", name=name, exact=True).click()


def titles(tab):
    return expect(tab.locator("#rows .title"))


def test_a_newcomer_sends_one_and_follows_it_to_its_bytes(open_console, gateway):
    tab = open_console(gateway)
    expect(tab.locator("#welcome")).to_contain_text(f"curl {gateway.url}/v1/notifications")
    press(tab, "Open the form")
    tab.keyboard.type("ACME 42.10")
    tab.get_by_label("As service").fill("börse")
    tab.get_by_label("TTL").fill("soon")
    enter(tab.get_by_label("URL", exact=True), URL)
    expect(tab.get_by_role("alert")).to_contain_text("ttl: 'soon' is not a duration")
    expect(tab.get_by_label("TTL")).to_be_focused()
    enter(tab.get_by_label("TTL"), "1h")
    expect(tab.locator("#rows .reason")).to_contain_text("unknown subscriber")
    expect(tab.locator("#facts")).to_contain_text("Servicebörse")
    expect(tab.locator("#count-waiting")).to_have_text("1")

    phone = gateway.phone()
    steps = ["Submitted a push", "Attached", "SMS SI ACME 42.10", "Acknowledged", "Delivered"]
    expect(tab.locator("#steps .text")).to_have_text(steps)
    expect(tab.locator("#layers caption")).to_have_text(["SMS", "SMS user data", "WSP", "WBXML"])
    [received] = phone.events("air")
    assert bytes.fromhex(" ".join(tab.locator("#layers .hex").all_inner_texts())).hex() == received["hex"]

    press(tab, "Send again")
    tab.get_by_label("Invalidate the cache").select_option("url")
    enter(tab.get_by_label("Title"), "ACME 43")
    expect(tab.locator("#bytes-title")).to_have_text("SMS CO /quote.hdml")
    tab.locator("#steps button").last.click()
    tab.reload()
    expect(tab.locator("#bytes-title")).to_have_text("SMS SI ACME 43")
    assert phone.titles == ["ACME 43"]


def test_filters_keys_deleting_and_the_clock(open_console, gateway):
    with Client(gateway.url, service="stocks") as stocks:
        quote = stocks.send("alice", URL, alert="Quote")
    gateway.send("bob", alert="Brief", ttl="90s")
    later = gateway.send("alice", alert="Later", delay="1h")
    tab = open_console(gateway, "#/queue?subscriber=alice")
    titles(tab).to_have_text(["Later", "Quote"])
    enter(tab.get_by_label("Filter by service"), "stocks")
    titles(tab).to_have_text(["Quote"])
    enter(tab.get_by_label("Filter by URL"), "quote")
    expect(tab.locator("#nothing")).to_contain_text("url: ")
    follow(tab, "Queue")
    titles(tab).to_have_text(["Later", "Brief", "Quote"])

    for title in "Later", "Brief", "Quote":
        tab.keyboard.press("j")
        expect(tab.locator("#detail-title")).to_have_text(title)
    tab.keyboard.press("Delete")
    expect(tab.get_by_role("dialog")).to_contain_text(f"Delete {quote.id}?")
    tab.keyboard.press("Enter")
    expect(tab.locator("#steps")).to_contain_text("deleted by an operator")
    tab.keyboard.press("Escape")
    expect(tab.locator("#detail")).to_be_hidden()

    press(tab, "Advance 1 hour")
    expect(tab.locator("#rows .pill")).to_have_text(["pending", "expired", "deleted"])
    tab.keyboard.press("t")
    tab.keyboard.type("2d\n")
    expect(tab.locator("#rows time").first).to_have_text("2d 1h ago")
    expect(tab.locator("#now")).to_have_text(f"{gateway.now():%Y-%m-%d %H:%M:%S}")
    follow(tab, "expired")
    titles(tab).to_have_text(["Brief"])
    enter(tab.get_by_label("Subscriber or notification ID"), later.id)
    expect(tab.locator("#detail-title")).to_have_text("Later")


def test_a_long_queue_comes_in_pages_and_a_rare_one_is_searched_for(open_console, gateway, monkeypatch):
    monkeypatch.setattr(notifications, "_SLICE", 100)
    monkeypatch.setattr("gateway.store.blocks.Blocks.of", lambda *_: list(range(50)))  # A long history.
    gateway.send("rare", alert="Needle")
    gateway.send_all(Submission(subscriber="alice", alert=Alert(str(n))) for n in range(500))
    assert call(gateway, "GET", "/v1/console/notifications?subscriber=rare")["notifications"] == []
    tab = open_console(gateway)
    titles(tab).to_have_text([str(n) for n in range(499, 449, -1)])
    follow(tab, "Hold")
    expect(tab.locator("#listing-note")).to_contain_text("Held")
    gateway.send("rare", alert="Newer")
    expect(tab.locator("#count-accepted")).to_have_text("502")
    follow(tab, "Older")
    titles(tab).to_have_text([str(n) for n in range(449, 399, -1)])
    tab.go_back()
    titles(tab).to_have_text([str(n) for n in range(499, 449, -1)])
    enter(tab.get_by_label("Subscriber or notification ID"), "rare")
    titles(tab).to_have_text(["Newer", "Needle"])
    gateway.phone("rare")
    expect(tab.locator("#rows .pill")).to_have_text(["delivered", "delivered"])


def test_a_phone_shows_as_dialling_until_it_is_answered(open_console, gateway, phone):
    gateway.set_network(dial_time=20, latency=1)
    radio = open_console(gateway, "#/subscribers").locator(".radio")
    expect(radio).to_have_text("On")
    phone._do(lambda: [phone.handset.modem.open_session()])  # `dial` would move the clock on.
    expect(radio).to_have_text("Dialling")
    gateway.advance(25)
    expect(radio).to_have_text("In a call")


def test_radios_network_conditions_and_faults(open_console, gateway, phone):
    tab = open_console(gateway, "#/subscribers")
    expect(tab.locator(".radio")).to_have_text("On")
    press(tab, "Cut coverage")
    expect(tab.locator(".radio")).to_have_text("No coverage")
    press(tab, "Restore coverage")
    follow(tab, "as for all")
    expect(tab.locator("#in-flight")).to_contain_text("In coverage")
    enter(tab.get_by_label("Latency, SMS"), "250ms")
    expect(tab.locator("#overrides li")).to_have_text("alice sms latency 250ms")
    assert gateway.network(subscriber="alice").effective.sms.latency == 0.25

    follow(tab, "All phones")
    expect(tab.get_by_role("radio", name="ideal")).to_be_checked()
    expect(tab.get_by_label("Latency, SMS")).to_have_value("")
    tab.get_by_role("radio", name="gprs").check()
    enter(tab.get_by_label("Loss, %, every bearer"), "130")
    expect(tab.get_by_role("alert")).to_contain_text("loss: must be a percentage")
    enter(tab.get_by_label("Loss, %, every bearer"), "7")
    expect(tab.get_by_label("Loss, %, packet")).to_have_attribute("placeholder", "7")
    assert call(gateway, "GET", "/v1/network")["conditions"] == {"preset": "gprs", "loss": 0.07}
    expect(tab.locator("#impaired")).to_be_visible()
    press(tab, "Make all ideal")
    expect(tab.locator("#impaired")).to_be_hidden()

    tab.get_by_label("Answer").select_option("429")
    enter(tab.get_by_label("How many"), "3")
    expect(tab.locator("#faults li")).to_have_text("429 for the next 3 submissions")
    with pytest.raises(GatewayError) as refusal:
        gateway.send("alice", alert="Refused")
    assert refusal.value.status == 429
    press(tab, "Clear faults")
    expect(tab.locator("#faults li")).to_have_count(0)
    assert gateway.send("alice", alert="Accepted").state == "pending"


def test_a_shared_gateway_asks_for_an_operators_token_and_a_restart_is_outlived(
    open_console, make_gateway, tmp_path
):
    services = {tokens.digest(name): Service(name=name, operator=name == "boss") for name in ("boss", "shop")}
    settings = Settings(require_tokens=True, services=services)
    start = partial(make_gateway, settings=settings, db=tmp_path / "queue.db")
    gateway = start()

    def send(title):
        body = {"subscriber": "alice", "alert": {"title": title}}
        return call(gateway, "POST", "/v1/notifications", body, "shop")["id"]

    tab = open_console(gateway, f"#/queue?id={send('Secret')}")
    for token, why in ("wrong", "no service has this token"), ("shop", "not an operator"):
        enter(tab.get_by_label("Token", exact=True), token)
        expect(tab.get_by_role("alert")).to_contain_text(why)
    assert "Secret" not in tab.content()
    enter(tab.get_by_label("Token", exact=True), "boss")
    expect(tab.locator("#detail-title")).to_have_text("Secret")
    expect(tab.locator("main:focus")).to_have_css("outline-style", "none")

    gateway.close()
    expect(tab.locator("#problem")).to_contain_text("not answering")
    gateway = start(port=gateway.daemon.port)
    send("After")
    titles(tab).to_have_text(["After", "Secret"])
    expect(tab.locator("#problem")).to_be_hidden()
    press(tab, "Sign out")
    expect(tab.get_by_label("Token", exact=True)).to_be_focused()
    assert tab.evaluate("sessionStorage.length + localStorage.length") == 0


def test_users_text_stays_text_and_fits_a_narrow_dark_screen(open_console, gateway, site):
    markup = '<img src=x onerror="document.title=1">&amp;</b>'
    name, title, url = (
        f"{markup}/?#%",
        f"{markup}{'W' * 300}",
        site.page("a", markup, content_type="text/html"),
    )
    with Client(gateway.url, service=markup) as service:
        record = service.send(name, url, channel="pull", alert=Alert(title, icon=site / "icon.png"))
    gateway.phone(name).connect()
    gateway.phone("..")
    tab = open_console(gateway, viewport={"width": 380, "height": 700}, color_scheme="dark")

    def check():
        assert tab.locator("main img").count() == 0
        assert tab.evaluate("document.documentElement.scrollWidth") <= 380

    titles(tab).to_have_text([title])
    check()
    tab.locator("#rows a").click()
    expect(tab.locator("#content")).to_have_text(markup)
    expect(tab.locator("#steps")).to_contain_text(title)
    check()
    follow(tab, name)
    titles(tab).to_have_text([title])
    follow(tab, "Subscribers")
    expect(tab.locator("#subscriber-list .who")).to_have_text(["..", name])
    for button in tab.get_by_role("button", name="Cut coverage").element_handles():
        button.click()
    expect(tab.locator(".radio")).to_have_text(["On", "No coverage"])
    check()
    tab.get_by_role("link", name="Network").click()
    expect(tab.locator("#overrides a.user-text")).to_have_text([name])
    check()
    assert gateway.network().effective.coverage
    assert (site.paths, record.service) == (["/a"], markup)
    assert tab.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 23, 28)"


def test_the_page_cannot_be_given_markup_at_all(browser, gateway):
    with pytest.raises(Error, match="TrustedHTML"):
        browser.open(gateway.url).evaluate("() => { document.body.innerHTML = '<b>' }")
