"""Write the fixtures of today's formats: python -m tests.formats.make

Run it when a format gets a new version. The fixtures of a released version are never made again.
"""

import json
import re
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

from gateway.client import Alert
from gateway.core.publication import Assignment, Place
from gateway.store.copying import copy
from gateway.store.engine import migrations
from gateway.store.postgres import Postgres
from gateway.store.sqlite import Sqlite, back_up
from hdml_samples.server import Origin
from phone_sim import memory
from phone_sim.lab.loopback import Gateway
from phone_sim.lab.reactor_thread import ReactorThread
from tests.formats.views import FOLDER, SETTINGS, gateway_view, phone_on, phone_view
from tests.pap.initiator import Initiator, si
from tests.support import postgres
from tests.support.waiting import until
from tests.support.website import Website
from tests.web.push_service import Device
from tests.web.subscribers import Reader

URL = "https://shop.test/order"


def fill(gateway, site, phone_file):
    """Something in every table. Gives the browser's token."""
    with phone_on(gateway, phone_file) as phone:
        gateway.send("bob", URL, alert="Delivered ✓")
        gateway.send(
            "bob", site.page("deck", headers=[("Set-Cookie", "seen=1")]), channel="pull", alert="Pulled"
        )
        phone.connect()
        phone.open(1)
    gateway.send("bob", URL, alert="Replaced", invalidate="url")
    gateway.send("bob", URL, alert=Alert("Pending", "high", data={"n": 1}), idempotency_key="order 7")
    gateway.send("bob", alert="Scheduled", delay="1h")
    gateway.send("carol", alert="Expired", ttl=1)
    Initiator(gateway).push(si("By PAP"), id="push 1")
    gateway.put_subscriber("dave", address="127.0.0.1")
    reader = Reader(gateway, "erin", subscribe=["news/#"])
    Device(site).register(reader)
    gateway.subscribe("erin", "news", ["owls"])
    gateway.publish("news", URL, alert="Published")
    gateway.publish("news", alert="To be published", delay="2h")
    gateway.callback_secret()
    gateway.publish("empty", alert="Recurring", repeat="@yearly", zone="Europe/Paris", send_at="2100-01-01")
    gateway.advance(5)
    application = gateway.daemon.gateway
    until(lambda: application.web_push.outcomes["accepted"])
    gateway.delete(gateway.send("carol", alert="Deleted", callback_url=site.page("done", status=503)).id)

    def as_from_an_sms_centre(_):
        application.store.versions.put({("https://shop.test/old", "erin"): Place(1, 1, 1)})
        application.store.assignments.add(Assignment(1, 1, 1, ["erin"]))
        application.store.receipts.expect("16", 1)
        application.store.receipts.hold(
            application.store.receipts.find("16"), "decimal", ("22", "delivered", "ok")
        )

    gateway.loop.call(application.batcher.run, as_from_an_sms_centre)
    return reader.token


def dump(database, scratch):
    programs = postgres.find_programs()
    with closing(postgres.Server(programs)) as server:
        url = server.new_database()
        with closing(Sqlite(shutil.copy(database, scratch))) as source, closing(Postgres(url)) as target:
            copy(source, target, lambda *_: None)
        text = subprocess.check_output(
            [programs / "pg_dump", "--inserts", "--no-owner", server.url], text=True
        )
    return re.sub(r"(?m)^(--.*|\\.*|)\n", "", text).replace("gateway0", "fixture")


def main():
    version, loop, site = len(migrations()), ReactorThread(), Website()
    files = [FOLDER / f"gateway-{version}.{kind}" for kind in ("sqlite", "postgres.sql", "json")]
    files += [FOLDER / f"phone-{memory.FORMAT}.{kind}" for kind in ("sqlite", "json")]
    for file in files[:3]:
        file.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as folder, closing(Origin(site)) as origin, closing(loop):
        scratch, site.url = Path(folder), origin.url
        with Gateway(loop, settings=SETTINGS, db=scratch / "db") as gateway:
            token = fill(gateway, site, scratch / "phone.db")
            files[2].write_text(
                json.dumps({"token": token, "view": gateway_view(gateway, token)}, indent=1) + "\n"
            )
        back_up(scratch / "db", files[0])
        files[1].write_text(dump(files[0], scratch))
        if not files[3].exists():  # The phone's format may be a released one.
            files[4].write_text(json.dumps(phone_view(scratch / "phone.db"), indent=1) + "\n")
            shutil.copy(scratch / "phone.db", files[3])
    with closing(sqlite3.connect(files[0])) as database:
        database.executescript("PRAGMA page_size = 512; VACUUM")  # For a small file.


if __name__ == "__main__":
    main()
