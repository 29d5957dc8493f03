-- As 0002_order_and_quotas.sqlite.sql, which explains it, and below that what only nodes need.

ALTER TABLE publications ADD COLUMN key text COLLATE "C";
ALTER TABLE publications ADD COLUMN reserved bigint NOT NULL DEFAULT 0;
-- By a pattern, since PostgreSQL's JSON functions would fail on one damaged row.
UPDATE publications SET key = left(substring(publication FROM '"key":"([^"]*)"'), 256);
CREATE INDEX publications_sending_by_key ON publications (key, topic) WHERE state = 'sending';
CREATE INDEX publications_scheduled_by_key ON publications (key, send_at, topic) WHERE state = 'scheduled';

CREATE TABLE latest_versions (
    key        text COLLATE "C" NOT NULL,
    subscriber text COLLATE "C" NOT NULL,
    number     bigint NOT NULL,
    due_at     bigint NOT NULL,
    sequence   bigint NOT NULL,
    PRIMARY KEY (key, subscriber)
);

-- What each node has added to the queue for each service. The sums are the queue's length and weight.
CREATE TABLE usage (
    node    integer NOT NULL,
    service text COLLATE "C" NOT NULL,
    live    bigint NOT NULL,
    weight  bigint NOT NULL,
    PRIMARY KEY (node, service)
);
INSERT INTO nodes (id) VALUES (0) ON CONFLICT DO NOTHING;  -- A dead node, from which the first to start inherits.
INSERT INTO usage
    SELECT 0, service, count(*) FILTER (WHERE service <> ''),
        sum(CASE WHEN service = '' THEN 1 ELSE 1 + length(content) / 1024 END)
    FROM waiting JOIN notifications USING (number) GROUP BY service;
ALTER TABLE nodes DROP COLUMN live, DROP COLUMN weight;

-- Which Topic each alert's pushes to an endpoint have, and whether one is under way.
CREATE TABLE push_claims (
    endpoint   bigint NOT NULL REFERENCES push_endpoints ON DELETE CASCADE,
    key        text NOT NULL,  -- empty for a topic that is set aside
    number     bigint NOT NULL,
    topic      smallint,
    busy_until bigint NOT NULL
);
CREATE INDEX push_claims_by_endpoint ON push_claims (endpoint);

ALTER TABLE outcomes ADD COLUMN read_at bigint;

ALTER TABLE outbox ADD COLUMN service text COLLATE "C" NOT NULL DEFAULT '';
UPDATE outbox SET service = n.service FROM notifications n WHERE n.number = outbox.number;

CREATE TABLE callback_secrets (
    service        text COLLATE "C" PRIMARY KEY,
    secret         bytea NOT NULL,
    previous       bytea,
    previous_until bigint NOT NULL
);

CREATE TABLE series (
    number     bigint PRIMARY KEY,
    service    text COLLATE "C" NOT NULL,
    subscriber text COLLATE "C" NOT NULL,
    topic      text COLLATE "C" NOT NULL,
    state      text NOT NULL,
    at         bigint NOT NULL,
    per_day    bigint NOT NULL,
    key        text COLLATE "C",
    series     text NOT NULL
);
CREATE INDEX series_by_due_time ON series (at, number) WHERE state = 'active';
CREATE INDEX series_by_key ON series (key, at) WHERE state = 'active' AND key IS NOT NULL;
CREATE INDEX series_by_end ON series (at) WHERE state <> 'active';
CREATE INDEX series_by_subscriber ON series (subscriber, number);

CREATE TABLE series_usage (
    service text COLLATE "C" PRIMARY KEY,
    active  bigint NOT NULL,
    per_day bigint NOT NULL
);

ALTER TABLE publications ADD COLUMN series bigint;
CREATE INDEX publications_by_series ON publications (series, number) WHERE series IS NOT NULL;

-- JSON: the numbers of the pulls whose fetches go on although newer ones have come.
ALTER TABLE mailboxes ADD COLUMN spared text NOT NULL DEFAULT '[]';

CREATE TABLE contents (
    number      bigint PRIMARY KEY,
    service     text COLLATE "C" NOT NULL,
    publication bigint NOT NULL,
    check_at    bigint NOT NULL,
    content     text NOT NULL
);
CREATE INDEX contents_by_check ON contents (check_at);

ALTER TABLE alerts ADD COLUMN shared bigint, ADD COLUMN previous_shared bigint, ADD COLUMN previous_number bigint;
CREATE INDEX alerts_by_shared ON alerts (shared) WHERE shared IS NOT NULL;
CREATE INDEX alerts_by_previous_shared ON alerts (previous_shared) WHERE previous_shared IS NOT NULL;

-- Nodes assign none, but finish those that `wapgate copy-db` brings.
CREATE TABLE assigned_copies (
    first       bigint PRIMARY KEY,
    publication bigint NOT NULL,
    at          bigint NOT NULL,
    subscribers text NOT NULL
);
