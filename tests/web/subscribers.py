"""A web subscriber's side, over plain HTTP."""

import json

import urllib3

from gateway.api.inbox import InboxRoutes
from gateway.api.notifications import NotificationRoutes
from gateway.api.subscribers import SubscriberRoutes
from gateway.api.topics import TopicRoutes
from gateway.http.access import Access
from gateway.http.admission import Admission
from gateway.http.messages import Request
from gateway.http.router import Router
from tests.support.in_memory import InMemoryGateway


class Reader:
    def __init__(self, gateway, subscriber="alice", **grants):
        self._url = gateway.url
        self.token = gateway.new_token(subscriber, **grants)
        self.request("GET", "")

    def request(self, method, path, body=None, headers=(), **options):
        headers = {"Authorization": f"Bearer {self.token}", **dict(headers)}
        url = f"{self._url}/v1/inbox{path}"
        return urllib3.PoolManager().request(method, url, json=body, headers=headers, timeout=10, **options)

    def post(self, path, **body):
        return self.request("POST", path, body).json()

    @property
    def inbox(self):
        return self.request("GET", "").json()

    @property
    def titles(self):
        return [alert["title"] for alert in self.inbox["alerts"]]

    def follow(self, cursor=None, **options):
        """The stream's events, each as its name and data."""
        response = self.request("GET", f"/events?cursor={cursor or ''}", preload_content=False, **options)
        assert response.status == 200

        def events():
            rest = b""
            with response:
                while data := response.read1():
                    *blocks, rest = (rest + data).split(b"\n\n")
                    for block in blocks:
                        fields = dict(
                            line.split(": ", 1) for line in block.decode().splitlines() if line != ":"
                        )
                        if fields:
                            yield fields["event"], json.loads(fields["data"])

        return events()


def subscribe_many(gateway, count, prefix="s"):
    """Straight into the store, to the topic `news`."""
    store = gateway.store
    for n in range(count):
        store.subscribers.create(f"{prefix}{n}")
        store.subscriptions.put(f"{prefix}{n}", "news", [], since=0)


def until_ready(events):
    """The titles of the catch-up, and the `ready` event's data."""
    titles = []
    while (event := next(events))[0] != "ready":
        titles.append(event[1]["title"])
    return titles, event[1]


class InMemoryApi(InMemoryGateway):
    """The same API in memory, where a test chooses which requests share a turn."""

    def __init__(self, **options):
        super().__init__(**options)
        gateway = self.gateway
        groups = [
            InboxRoutes(gateway),
            NotificationRoutes(
                gateway.validator,
                gateway.notifications,
                gateway.topics,
                gateway.series,
                gateway.deletion,
                gateway.records,
                gateway.ids,
                Admission(),
            ),
            SubscriberRoutes(gateway.subscribers),
            TopicRoutes(gateway, Admission()),
        ]
        access = Access({}, False, (), gateway.store.subscribers)
        self._router = Router(access, [route for group in groups for route in group.routes()])

    def start(self, line, body=None, token=None):
        """Gives a list, which holds the response once time has been let pass."""
        (method, target), answers = line.split(), []
        path, _, query = f"/v1{target}".encode().partition(b"?")
        headers = {b"authorization": f"Bearer {token}".encode()} if token else {}
        data = b"" if body is None else json.dumps(body).encode()
        self._router(Request(method, path, query, headers, data, lambda: False), answers.append)
        return answers

    def ask(self, *request, **options):
        answers = self.start(*request, **options)
        self.wait(0)
        return json.loads(answers[0].body)
