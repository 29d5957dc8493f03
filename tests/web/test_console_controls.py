"""The console sends and sets only what was asked for, by touch and by keyboard too."""

import itertools

import pytest
from playwright.sync_api import expect

from gateway.client import Alert, Client, Submission
from gateway.schema import Action
from tests.web.browsers import PHONE, button, call, enter, eventually, link

pytest_plugins = ["tests.web.chromium"]

URL = "http://127.0.0.1/quote.hdml"


def apply(tab):
    with tab.expect_response(lambda response: response.request.method != "GET"):
        button(tab, "Apply").tap()


def stored(gateway):
    network = call(gateway, "GET", "/v1/network")
    return network["conditions"], network["subscribers"]


def test_conditions_show_what_is_in_force_and_apply_stores_only_what_was_edited(open_console, gateway):
    gateway.phone("ann")
    gateway.send("ben", alert="For one who has never attached")
    tab = open_console(gateway, "#/network", **PHONE)
    expect(tab.get_by_role("radio", name="ideal")).to_be_checked()

    def open_conditions(name):
        link(tab, "Subscribers").first.tap()
        expect(tab.locator("#subscriber-list .radio")).to_have_text(["On", "Never attached"])
        tab.get_by_role("row", name=name).get_by_role("link", name="as for all").tap()
        expect(tab.locator("#scope")).to_have_text(f"Conditions for {name}")
        expect(tab.get_by_role("radio", name="as for all")).to_be_checked()

    open_conditions("ann")
    tab.get_by_role("radio", name="gsm").first.tap()
    apply(tab)
    open_conditions("ben")
    tab.get_by_label("Latency, SMS").fill("2")
    apply(tab)
    assert stored(gateway) == ({}, {"ann": {"preset": "gsm"}, "ben": {"sms": {"latency": 2}}})
    tab.get_by_label("Latency, SMS").fill("")
    apply(tab)
    assert stored(gateway) == ({}, {"ann": {"preset": "gsm"}})

    seed = 2**62 + 1
    gateway.set_network(coverage=False, seed=seed)
    link(tab, "All phones").tap()
    expect(tab.locator("#in-force")).to_have_text(f"Now: no coverage, seed {seed}.")
    expect(tab.get_by_role("radio", name="ideal")).not_to_be_checked()
    tab.get_by_label("Dial time").fill("3")
    call(gateway, "PATCH", "/v1/network", {"loss": 0.5})
    expect(tab.get_by_label("Loss, %, every bearer")).to_have_value("50")
    apply(tab)
    assert stored(gateway)[0] == {"coverage": False, "seed": seed, "loss": 0.5, "dial_time": 3}
    tab.get_by_role("combobox", name="Coverage").select_option("Not set")
    apply(tab)
    assert gateway.network().effective.coverage


def test_send_again_copies_all_send_starts_blank_and_a_retry_counts_once(open_console, gateway, site):
    alert = Alert(
        "Order",
        body=" Two\nlines ",
        data={"order": 2**60 + 1},
        icon=site / "icon.png",
        actions=(Action("Track", site / "track"),),
        silent=True,
    )
    first = gateway.send("alice", URL, alert=alert, ttl="2h", callback_url=site / "done")
    tab = open_console(gateway, f"#/queue?id={first.id}", **PHONE)

    def send():
        tab.get_by_role("dialog").get_by_role("button", name="Send").tap()
        expect(tab.get_by_role("dialog")).to_be_hidden()
        return gateway.status(tab.locator("#toast").inner_text().split()[-1])

    expect(tab.locator("#detail-title")).to_have_text("Order")
    button(tab, "Send again").tap()
    tab.get_by_label("Delay").fill("1h")
    again = send()
    assert (again.alert, again.callback_url, again.ttl, again.state) == (
        alert,
        site / "done",
        7200,
        "scheduled",
    )
    button(tab, "Send").tap()
    tab.get_by_role("textbox", name="Title").fill("Plain")
    plain = send()
    assert (plain.alert, plain.url, plain.callback_url, plain.state) == (
        Alert("Plain"),
        None,
        None,
        "pending",
    )

    tab.route("**/v1/notifications", lambda route: (route.fetch(), route.abort()), times=1)
    button(tab, "Send").tap()
    enter(tab.get_by_role("textbox", name="Title"), "Plain")  # Again, and its answer is lost.
    expect(tab.get_by_role("alert")).to_contain_text("No answer")
    assert send().id != plain.id
    assert call(gateway, "GET", "/v1/console")["accepted"] == 4


def test_a_typed_filter_counts_without_enter(open_console, gateway):
    gateway.send("ann", alert="Hers")
    gateway.send("ann", alert="Later", delay="1h")
    gateway.send("bob", alert="His")
    tab = open_console(gateway, **PHONE)
    field, titles = tab.get_by_label("Subscriber or notification ID"), expect(tab.locator("#rows .title"))
    field.press_sequentially("ann")
    link(tab, "pending").tap()
    titles.to_have_text(["Hers"])
    expect(field).to_have_value("ann")
    field.fill("bob")
    link(tab, "all").dispatch_event(
        "click"
    )  # It leaves the focus in the field, as a tap does on some phones.
    titles.to_have_text(["His"])


@pytest.mark.parametrize("width", [390, 834])
def test_a_narrow_screen_hides_nothing_and_keeps_the_place_in_the_list(open_console, gateway, site, width):
    gateway.send_all(Submission(subscriber="alice", url=site / str(n), channel="pull") for n in range(40))
    tab = open_console(gateway, **PHONE | {"viewport": {"width": width, "height": 780}})
    row = tab.locator("#rows a").nth(30)
    row.wait_for()
    edges = "(all) => all.map((each) => each.getBoundingClientRect()).map(({ left, right }) => [left, right])"
    assert max(right for _, right in tab.locator("#states a, #counts dd").evaluate_all(edges)) <= width
    row.scroll_into_view_if_needed()
    before = row.bounding_box()["y"]
    row.tap()
    expect(tab.locator("#parties b")).to_have_count(3)
    expect(link(tab, "Close")).to_be_in_viewport()
    assert all(a[1] < b[0] for a, b in itertools.pairwise(tab.locator("#parties b").evaluate_all(edges)))
    link(tab, "Close").tap()
    expect(row).to_be_focused()
    assert row.bounding_box()["y"] == pytest.approx(before, abs=1)


def test_the_keyboard_reaches_the_chart_and_never_loses_its_focus(open_console, gateway, phone):
    gateway.send_all(Submission(subscriber="bob", alert=Alert(str(n))) for n in range(60))
    gateway.set_network(loss=1)
    gateway.send("alice", alert="Mail")
    tab = open_console(gateway)
    row, arrows = tab.locator("#rows a").first, tab.locator("#steps button")
    row.press("Enter")
    expect(arrows).to_have_count(1)
    for _ in range(10):  # The notification's own buttons and links come first.
        if not tab.evaluate("document.activeElement.matches('#steps button')"):
            tab.keyboard.press("Tab")
    expect(arrows.first).to_be_focused()
    gateway.set_network(loss=0)
    gateway.advance("1m")
    expect(arrows).to_have_count(2)
    expect(arrows.first).to_be_focused()
    tab.keyboard.press("Escape")
    expect(row).to_be_focused()
    link(tab, "Hold").press("Enter")
    expect(link(tab, "Newest")).to_be_focused()
    tab.keyboard.press("Enter")
    expect(link(tab, "Hold")).to_be_focused()

    tab.locator("#rows a").last.focus()
    gateway.send("bob", alert="Pushes the last off the page")
    expect(row).to_contain_text("Pushes")
    eventually(tab, "document.activeElement.matches('#rows a')", True)
    tab.keyboard.press("/")
    tab.keyboard.press("Escape")
    expect(tab.locator("#queue")).to_be_focused()


def test_send_again_keeps_a_list_of_invalidations_and_a_topic(open_console, gateway):
    first = gateway.send("alice", invalidate=[{"url": URL}, {"prefix": "http://a.test/m"}], topic="mail")
    tab = open_console(gateway, f"#/queue?id={first.id}", **PHONE)
    expect(tab.get_by_text(f"{URL}, all under http://a.test/m")).to_be_visible()
    button(tab, "Send again").tap()
    expect(tab.locator("[name=invalidate] :checked")).to_have_text("The same list")
    tab.get_by_role("dialog").get_by_role("button", name="Send").tap()
    expect(tab.get_by_role("dialog")).to_be_hidden()
    assert [(each.invalidate, each.topic) for each in gateway.notifications()] == [
        (first.invalidate, "mail")
    ] * 2


def test_a_topics_copy_is_sent_again_with_its_topic_and_leads_to_its_series(open_console, gateway):
    gateway.subscribe("alice", "team")
    shop = Client(gateway.url, service="shop")
    series = shop.publish("team", alert="Stand-up", repeat="30 9 * * *", zone="Europe/Paris")
    gateway.advance("1d")
    [copy] = shop.notifications()
    tab = open_console(gateway, f"#/queue?id={copy.id}", **PHONE)
    button(tab, "Send again").tap()
    tab.get_by_role("dialog").get_by_role("button", name="Send").tap()
    expect(tab.get_by_role("dialog")).to_be_hidden()
    assert [each.topic for each in shop.notifications()] == ["team"] * 2

    tab.go_back()
    link(tab, series.id).tap()
    expect(tab.locator("#facts")).to_contain_text("30 9 * * *, in Europe/Paris")
    button(tab, "Stop").tap()
    tab.get_by_role("dialog").get_by_role("button", name="Stop").tap()
    expect(tab.locator("#detail-state")).to_have_text("deleted")
    assert (shop.status(series.id).reason, shop.status(copy.id).state) == (
        "deleted by an operator",
        "deleted",
    )
