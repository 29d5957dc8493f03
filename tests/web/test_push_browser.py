"""Web Push from the page's checkbox to the screen, in Chromium, with a push service on loopback."""

from tests.web.browsers import ON_SCREEN, close_site, eventually, streams, token_for
from tests.web.push_service import Device, encode, pushing, verified_claims

pytest_plugins = ["tests.web.chromium"]

PUSH_MANAGER = """(subscription) => {
  let current = null;
  PushManager.prototype.getSubscription = async () => current;
  PushManager.prototype.subscribe = async (options) => (current = {
    options: (window.asked = options),
    toJSON: () => subscription,
  });
}"""


def test_a_closed_site_is_woken_shows_the_alert_and_acknowledges_it(browser, make_gateway, site):
    gateway, device = make_gateway(settings=pushing()), Device(site)
    tab = browser.notify(gateway, token_for(gateway, "alice"))
    tab.evaluate(PUSH_MANAGER, device.subscription)
    with tab.expect_response("**/v1/inbox/push") as registered:
        tab.get_by_label("Also when this page is closed").check()
    assert registered.value.status == 204
    key = encode(bytes(tab.evaluate("[...asked.applicationServerKey]")))
    deliver = close_site(browser, tab, gateway)
    eventually(tab, lambda: streams(gateway, "alice"), [])

    record = gateway.send("alice", alert="Your parcel is here")
    eventually(tab, lambda: len(device.requests), 1)
    assert verified_claims(device.requests[0], key)["aud"] == site.url
    assert gateway.status(record.id).state == "pending"
    deliver(device.open(device.requests[0]))
    eventually(tab, lambda: gateway.status(record.id).state, "delivered")
    eventually(tab, ON_SCREEN, ["Your parcel is here"])
