"""A long history is passed over by the summaries of its blocks, and a long queue is loaded while serving."""

import json
import random
import shutil
import sqlite3
from contextlib import closing
from functools import partial

import pytest

from gateway.config import Settings
from gateway.store.blocks import BLOCK_BITS
from gateway.store.notifications import Search
from gateway.store.sqlite import Sqlite
from tests.web.subscribers import InMemoryApi

BLOCK = 1 << BLOCK_BITS
URL = "https://shop.test/order"


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Twelve blocks. The first three have finished, and `rare` has a notification in four others."""
    path = tmp_path_factory.mktemp("history") / "db"
    with closing(Sqlite(path)) as database:
        api = InMemoryApi(database=database)
        for block in range(12):
            array = [submission(f"s{block}-{n % 50}", ttl=5 if block < 3 else 3600) for n in range(BLOCK)]
            if block in (3, 4, 9, 11):
                array[7] = submission("rare", url=f"{URL}/{block}", invalidate=[{"url": URL}] * 3)
            api.ask("POST /notifications", array[block == 0 :])  # Numbers start at 1.
        api.wait(10)
        api.gateway.stop()
    return path


@pytest.fixture
def start(history, tmp_path):
    """Starts a gateway on a copy of it, which has run no batch yet."""
    path, opened = shutil.copy(history, tmp_path), []

    def start(sql="", **settings):
        if opened:
            opened.pop().close()
        with closing(sqlite3.connect(path)) as database:
            database.executescript(sql)
        opened.append(Sqlite(path))
        return InMemoryApi(database=opened[0], settings=Settings(**settings), is_idle=False)

    yield start
    opened.pop().close()


def submission(subscriber, **fields):
    return {"subscriber": subscriber, "alert": {"title": "hi"}, "ttl": 3600, **fields}


def answer_at_once(api, *request):
    """Run only the one batch that answers it."""
    answers = []
    api.gateway.batcher.collect(lambda: answers.append(api.start(*request)))
    return json.loads(answers[0][0].body)


def test_only_blocks_with_something_live_are_read_at_the_start(start):
    assert start().gateway.store.notifications.unfinished_blocks() == list(range(3, 12))
    api = start()
    api.reactor.advance(4000)
    api.gateway.stop()
    table = start().gateway.store.notifications
    assert table.unfinished_blocks() == [11]  # The last has no summary yet.


def test_a_database_without_summaries_gets_them(start):
    api = start("DELETE FROM blocks")
    assert api.gateway.store.notifications.unfinished_blocks() == list(range(3, 12))
    assert len(api.ask("GET /notifications?subscriber=rare")["notifications"]) == 4
    assert api.database.one("SELECT count(*) FROM blocks") == (11,)


def test_a_subscribers_list_is_whole_and_reads_few_blocks(start, monkeypatch):
    monkeypatch.setattr("gateway.store.notifications._BLOCKS", 2)
    api = start()
    api.wait(0)
    assert set(api.gateway.store.notifications._blocks.of("rare")) == {3, 4, 9, 11}
    for name in (
        "rare",
        *random.Random(1).sample([f"s{block}-{n}" for block in range(12) for n in range(50)], 30),
    ):
        listed, page = [], {"next": ""}
        while page["next"] is not None:
            cursor = page["next"] and f"&cursor={page['next']}"
            page = api.ask(f"GET /notifications?subscriber={name}&limit=15{cursor}")
            listed += [api.gateway.ids.number(each["id"]) for each in page["notifications"]]
        query = "SELECT number FROM notifications WHERE +subscriber = ? ORDER BY 1 DESC"
        assert listed == [number for (number,) in api.database.rows(query, name)]


def test_pruning_drops_the_summaries_of_empty_blocks(start):
    api = start(keep=20_000)
    api.wait(60)
    assert [block for (block,) in api.database.rows("SELECT block FROM blocks")] == list(range(3, 11))


def test_a_stamp_in_a_finished_block_is_remembered(start):
    ahead = 1_800_000_500
    changes = f"UPDATE notifications SET key = '{URL}', stamp = {ahead} WHERE number = 1; DELETE FROM blocks"
    assert start(changes).gateway.queue.stamps.next("s0-1", URL, 1_800_000_100_000) == ahead + 1


def test_a_mailbox_is_whole_before_the_queue_is_loaded(start):
    api = start()
    replacement = answer_at_once(api, "POST /notifications", submission("rare", url=f"{URL}/9"))
    assert api.gateway.queue.source
    assert api.gateway.ids.number(replacement["replaces"]) == 9 * BLOCK + 7
    api.wait(0)
    assert api.gateway.queue.source is None
    assert api.ask("GET /subscribers/rare")["counts"]["pending"] == 4


def test_the_cap_holds_before_the_queue_is_loaded_and_the_sums_end_exact(start, monkeypatch):
    api = start(max_pending=9 * BLOCK)
    assert answer_at_once(api, "POST /notifications", submission("new"))["status"] == 429
    assert api.gateway.queue.source
    api.wait(0)
    in_the_background = api.gateway.backend.usage
    monkeypatch.setattr("gateway.engine.backend.LOADED_AT_ONCE", 100)
    assert in_the_background == start().gateway.backend.usage
    assert (in_the_background.live, in_the_background.weight) == (9 * BLOCK, 9 * BLOCK + 4 * 2)


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_list_of_invalidations_has_its_whole_weight_before_it_is_loaded(start, is_shared):
    api, fields = start(), {"invalidate": [{"url": f"{URL}/{n}"} for n in range(5)]}
    api.ask("PUT /subscribers/member/topics/news", {})
    lookalike = {"alert": {"title": "hi", "data": fields}}
    for each in fields, {**fields, "url": URL, "channel": "pull"}, lookalike:
        if is_shared:
            assert api.ask("POST /topics/news/notifications", each)["count"] == 1
        else:
            assert api.ask("POST /notifications", {"subscriber": "member", **each})["state"] == "pending"
    exact, api = api.gateway.backend.usage, start()
    assert api.gateway.queue.source
    assert api.gateway.backend.usage == exact


def test_the_consoles_page_waits_for_the_queue_and_can_be_followed(start):
    api = start()
    search = partial(api.gateway.notifications.search, Search(service=None), limit=5, most_steps=1)
    first = api.result(search(None))
    pages = first.notifications, api.result(search(first.next)).notifications
    numbers = [api.gateway.ids.number(each.id) for page in pages for each in page]
    assert numbers == list(range(12 * BLOCK - 1, 12 * BLOCK - 11, -1))


def test_a_list_of_everyones_waits_for_what_has_expired_meanwhile(start):
    api = start(f"UPDATE notifications SET created_at = 1 WHERE number >= {3 * BLOCK}")
    assert api.ask("GET /notifications?state=pending")["notifications"] == []
