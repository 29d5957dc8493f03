"""Traffic and coverage that are not random: bursts, polls, CSV files and a daemon's trace."""

import pytest

from phone_sim.lab.scenarios import plan

FROM_FILE = '[[phones]]\nname = "users"\nnetwork = "packet"\n[[traffic]]\nto = "users"\nfile = "load.csv"\n'
CLEAN = """time,subscriber,url,channel,ttl,content_bytes
0,ann,http://o.example/a,push,60,10
90.5,+15550100,http://o.example/b,pull,,1200
3600,ann,http://o.example/a,,1800,
"""
TIMES = "0,ann", "90.5,", "3600,"


def with_times(*times):
    text = CLEAN
    for old, new in zip(TIMES, times, strict=True):
        text = text.replace(f"\n{old}", f"\n{new},{old.partition(',')[2]}")
    return text


def rows_of(bench, content):
    (bench.file.parent / "load.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    bench.file.write_text(FROM_FILE)
    rows = plan.load(str(bench.file)).points[0].prepared.updates[0]
    return [(row.time, row.subscriber, row.url, row.channel, row.ttl, row.content_bytes) for row in rows]


def test_a_csv_file_is_replayed_with_its_own_phones_times_and_sizes(bench):
    rows_of(bench, CLEAN)
    summary = bench.summary(FROM_FILE)
    assert (summary["phones"], summary["warm_up"], summary["duration"], summary["arrived"]) == (2, 0, 3660, 3)
    assert bench.table()[["queued", "subscriber", "channel"]].values.tolist() == [
        [0, "ann", "push"],
        [90.5, "'+15550100", "pull"],
        [3600, "ann", "push"],
    ]
    trace = bench.table("trace.jsonl")
    accepted = trace[trace.event == "accepted"]
    assert accepted.ttl.tolist() == [60, 60 * 86400, 1800]
    assert accepted.title.str.len().fillna(0).tolist() == [10, 0, 40]
    assert 1200 < trace[trace.event == "origin_answered"]["size"].item() < 1300


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";").replace("90.5", "90,5").replace("1200", "1.200"),
        CLEAN.replace(",", "\t").replace("push", " Push "),
        "Load of Monday,,,\n,,,\n" + CLEAN.replace("\n3600", "\n,,,,,\n\n3600") + ",,,,,\n",
        CLEAN.replace("time,subscriber,url", "Time (s), Subscriber ,URL").replace("content_b", "Content B"),
        CLEAN.replace("1200", '"1,200"').replace("1800", "0:30:00").replace(",60,", ",1 min,"),
        CLEAN.replace("+155", "'+155").replace("bytes\n", "bytes,notes\n").replace(",10\n", ',10,"a, b"\n'),
        "\n".join(CLEAN.splitlines()[n] for n in (0, 3, 2, 0, 1)),
        with_times("0s", "1m30.5s", "1 hour"),
        with_times("12:00:00 AM", "01:30.5", "1:00"),
        with_times("2030-01-31 23:00", "2030-01-31T23:01:30.5Z", "2030-02-01T01:00:00+01:00"),
        with_times("31/01/2030 23:00", "31/01/2030 23:01:30.5", "01/02/2030 00:00"),
        with_times("1/31/30 11:00 PM", "1/31/30 11:01:30.5 PM", "2/1/30 12:00 AM"),
        with_times("31-Jan-2030 23:00", "31 January 2030 23:01:30.5", '"Feb 1, 2030 0:00"'),
        with_times(1900000000, 1900000090.5, 1900003600000),
        with_times("31.01.2030,23:00", "31.01.2030,23:01:30.5", "01.02.2030,0:00").replace(
            "time", "date,time"
        ),
    ],
    ids=range(17),
)
def test_a_file_as_spreadsheets_save_it_means_the_same(bench, content):
    assert rows_of(bench, content) == [
        (0, "ann", "http://o.example/a", "push", 60, 10),
        (90_500, "+15550100", "http://o.example/b", "pull", None, 1200),
        (3_600_000, "ann", "http://o.example/a", None, 1800, None),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("utf-16"), "not UTF-8 text"),
        (CLEAN.replace("subscriber", "user"), "no column is called subscriber"),
        (CLEAN.replace("time", "time (ms)"), "no column is called time"),
        (CLEAN.replace("channel", "chanel"), "line 1: unknown column 'chanel'; did you mean channel?"),
        (CLEAN.replace("channel", "URL"), "line 1: there are two columns called url"),
        (CLEAN.splitlines()[0], "holds no notifications"),
        (CLEAN.replace("90.5", "90,5"), "line 3: has more cells than the header"),
        (CLEAN.replace("90.5", "soon"), "line 3: time 'soon' is not a time"),
        (CLEAN.replace("90.5", "-5"), "line 3: time '-5' is"),
        (CLEAN.replace("90.5", "2030-01-31"), "line 3: time '2030-01-31' is not of the same kind"),
        (CLEAN.replace(",", ";").replace("90.5", "1.500"), "line 3: time '1.500' could be thousands"),
        (
            with_times("01/02/2030", "02/02/2030", "03/02/2030"),
            "line 2: time '01/02/2030' could have its day",
        ),
        (
            with_times(47497.375, 47497.5, 47498),
            "line 2: time '47497.375' could be seconds or a spreadsheet's",
        ),
        (CLEAN.replace("+15550100", "4.47701E+11"), "line 3: subscriber '4.47701E+11' has been rounded"),
        (CLEAN.replace("http://o.example/b", "b"), "line 3: url: "),
        (CLEAN.replace("pull", "sms"), "line 3: channel 'sms' must be push or pull"),
        (CLEAN.replace("1200", "12.5"), "line 3: content_bytes '12.5' must be a whole number"),
        (CLEAN.replace("pull", "push"), "line 3: content_bytes: a push carries at most"),
        (CLEAN.replace("1800", "99d"), "line 4: ttl: more than the maximum"),
        ('{"event": "accepted"}\n', "line 1: not an event of a trace"),
    ],
    ids=lambda each: str(each)[:30],
)
def test_a_fault_in_a_file_is_named_with_its_line(bench, content, message):
    (bench.file.parent / "load.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    assert bench.mistake(FROM_FILE).startswith(f"traffic[0].file: load.csv: {message}")


def test_a_population_with_a_count_takes_no_strangers(bench):
    rows_of(bench, CLEAN)
    assert "line 2: there is no phone 'ann'" in bench.mistake(FROM_FILE, "--set=phones.count=2")


def test_a_daemons_trace_is_replayed_under_other_rules(make_gateway, bench):
    """Its phone is off for two quotes, and one of two reminders is cancelled."""
    gateway = make_gateway(trace=bench.file.parent / "live.jsonl")
    for title in "41.90", "42.10":
        gateway.send("ann", "http://127.0.0.1/quote", alert=title, ttl="1h")
        gateway.advance("1m")
    gateway.send("ann", "http://127.0.0.1/agenda", alert="Dentist", delay="10m")
    gateway.delete(gateway.send("ann", "http://127.0.0.1/never", alert="Cancelled", delay="1h").id)
    gateway.phone("ann")
    gateway.advance("20m")
    gateway.settle()
    unfinished = (bench.file.parent / "live.jsonl").read_text() + '{"event":"queued"'
    (bench.file.parent / "load.csv").write_text(unfinished)
    text = FROM_FILE.replace("[[traffic]]", 'coverage_file = "load.csv"\n[[traffic]]')
    bench.summary(text, "--sweep=gateway.coalesce=true,false")
    rows = bench.table()
    assert (rows.queued - rows.queued[0]).round().tolist() == [0, 60, 720]
    assert rows.latency.fillna(-1).round().tolist() == [-1, 60, 0]
    assert bench.table("runs.csv").arrived.tolist() == [2, 3]
    polled = bench.summary(text, "--set=traffic.channel=poll", "--set=traffic.poll_every=5m")
    assert (polled["submitted"], polled["arrived"], polled["peak_pending"]) == (3, 2, 0)


BURST = (
    'duration = 100\n[[phones]]\nname = "a"\ncount = 3\nnetwork = "packet"\n[[traffic]]\nto = "a"\nat = 10\n'
)


def test_a_burst_reaches_every_url_of_every_phone_at_once(bench):
    assert bench.summary(BURST + "urls = 2\nevery = 45")["submitted"] == 12
    assert bench.table().groupby("queued").size().to_dict() == {10: 6, 55: 6}


def test_a_coverage_file_takes_phones_out_and_back(bench):
    (bench.file.parent / "gaps.csv").write_text(
        "Time;Subscriber;Coverage\n5;;FALSE\n20;a-1;in\n50;a-2;1\n200;;TRUE"
    )
    bench.summary(BURST, "--set=phones.coverage_file=gaps.csv")
    assert bench.table().arrived.tolist() == [20, 50, 200]
    (bench.file.parent / "gaps.csv").write_text("time,subscriber,coverage\n5,b-1,no")
    assert "names none of these phones" in bench.invoke(BURST, "--set=phones.coverage_file=gaps.csv").stderr


def test_a_step_changes_one_phones_conditions_over_its_populations(bench):
    steps = '[[steps]]\nnetwork = { phone = "a-2", jitter = 0, coverage = false }\n[[steps]]\nwait = 30\n'
    bench.summary(
        BURST + steps + '[[steps]]\nnetwork = { phone = "a", coverage = true }',
        "--set=phones.conditions.latency=1",
    )
    assert bench.table().arrived.tolist() == [11, 31, 11]


def test_a_circuit_phone_dials_for_each_poll_and_asks_only_for_what_has_changed(bench):
    sets = "phones.network=circuit", "network.dial_time=2", "traffic.channel=poll", "traffic.poll_every=20"
    sweep = "--set=traffic.content_bytes=1000", "--sweep=traffic.poll_conditional=true,false"
    bench.summary(BURST, *(f"--set={each}" for each in sets), *sweep)
    runs, answers = bench.table("runs.csv"), bench.table("trace.jsonl").query("event == 'origin_answered'")
    assert runs.calls.tolist() == [15, 15]
    assert runs.call_time.max() <= 30
    assert answers.status.value_counts()[200] == 3 == runs.arrived[0]
    assert runs.airtime[1] > 2 * runs.airtime[0]
    assert bench.table().channel.unique().tolist() == ["poll"]


def test_no_phone_is_blocked_at_every_poll(bench):
    cell = '[[cells]]\nname = "c"\nchannels = 1\n'
    sets = "phones.network=circuit", "network.dial_time=15", "traffic.channel=poll", "traffic.poll_every=20"
    summary = bench.summary(BURST + cell, "--set=phones.cell=c", *(f"--set={each}" for each in sets))
    assert summary["blocked_calls"] > 0
    assert summary["arrived"] == 3


@pytest.mark.parametrize(
    "times", [("9:00 AM", "9:01:30.5 AM", "10:00 AM"), ("09:00:00", "09:01:30.5", "10:00:00")]
)
def test_times_of_day_open_the_window_at_the_first_row(bench, times):
    assert rows_of(bench, CLEAN) == rows_of(bench, with_times(*times))
    nine = 9 * 3_600_000
    assert plan.load(str(bench.file)).points[0].prepared.start % (24 * 3_600_000) == nine
    whole_day = plan.load(str(bench.file), ["duration=24h"]).points[0].prepared
    assert whole_day.updates[0][0].time == nine


def test_times_of_day_that_pass_midnight_need_dates(bench):
    (bench.file.parent / "load.csv").write_text(with_times("23:58", "23:59", "00:01"))
    assert "line 4: time '00:01' could be of the next day" in bench.mistake(FROM_FILE)


def test_a_file_with_no_row_in_the_window_is_warned_of(bench):
    rows_of(bench, with_times("100", "200", "300"))
    [caution] = plan.load(str(bench.file), ["duration=1m"]).cautions
    assert caution.endswith("every row of load.csv comes after the duration")


def test_polls_after_an_update_has_arrived_are_not_its_attempts(bench):
    bench.summary("""
        duration = "10m"
        phones = [{ name = "a", network = "packet" }]
        traffic = [{ to = "a", channel = "poll", poll_every = "1m", at = 1 }]
    """)
    assert bench.table()[["state", "attempts"]].values.tolist() == [["delivered", 1]]
