-- The start of a publication's key, and how much of the cap on pending it holds for copies not yet made.
ALTER TABLE publications ADD COLUMN key TEXT;
ALTER TABLE publications ADD COLUMN reserved INTEGER NOT NULL DEFAULT 0;
UPDATE publications SET key = substr(json_extract(publication, '$.key'), 1, 256) WHERE json_valid(publication);
CREATE INDEX publications_sending_by_key ON publications (key, topic) WHERE state = 'sending';
CREATE INDEX publications_scheduled_by_key ON publications (key, send_at, topic) WHERE state = 'scheduled';

-- The latest version to enter a mailbox while a publication with its key was still being sent, or a
-- series with its key was overdue.
CREATE TABLE latest_versions (
    key        TEXT NOT NULL,  -- or the SHA-256 of a long one
    subscriber TEXT NOT NULL,
    number     INTEGER NOT NULL,  -- of the notification, or of the publication that made it
    due_at     INTEGER NOT NULL,
    sequence   INTEGER NOT NULL,
    PRIMARY KEY (key, subscriber)
) WITHOUT ROWID;

-- Which Topic each alert's pushes to an endpoint have, and whether one is under way.
CREATE TABLE push_claims (
    endpoint   INTEGER NOT NULL REFERENCES push_endpoints ON DELETE CASCADE,
    key        TEXT NOT NULL,  -- empty for a topic that is set aside
    number     INTEGER NOT NULL,
    topic      INTEGER,
    busy_until INTEGER NOT NULL
);
CREATE INDEX push_claims_by_endpoint ON push_claims (endpoint);

ALTER TABLE outcomes ADD COLUMN read_at INTEGER;

-- A report may outlast its notification, and is signed with its service's secret.
ALTER TABLE outbox ADD COLUMN service TEXT NOT NULL DEFAULT '';
UPDATE outbox SET service = coalesce((SELECT service FROM notifications n WHERE n.number = outbox.number), '');

CREATE TABLE callback_secrets (
    service        TEXT PRIMARY KEY,
    secret         BLOB NOT NULL,
    previous       BLOB,  -- which also signs, until
    previous_until INTEGER NOT NULL
) WITHOUT ROWID;

-- Recurring notifications. The next occurrence of each is a scheduled notification or publication.
CREATE TABLE series (
    number     INTEGER PRIMARY KEY,
    service    TEXT NOT NULL,
    subscriber TEXT NOT NULL,  -- empty for one that goes to a topic or to everyone
    topic      TEXT NOT NULL,
    state      TEXT NOT NULL,
    at         INTEGER NOT NULL,  -- when its next occurrence is due, or when it ended
    per_day    INTEGER NOT NULL,
    key        TEXT,  -- or the SHA-256 of a long one
    series     TEXT NOT NULL  -- JSON
);
CREATE INDEX series_by_due_time ON series (at, number) WHERE state = 'active';
CREATE INDEX series_by_key ON series (key, at) WHERE state = 'active' AND key IS NOT NULL;
CREATE INDEX series_by_end ON series (at) WHERE state <> 'active';
CREATE INDEX series_by_subscriber ON series (subscriber, number);

-- The sums over each service's active series.
CREATE TABLE series_usage (
    service TEXT PRIMARY KEY,
    active  INTEGER NOT NULL,
    per_day INTEGER NOT NULL
) WITHOUT ROWID;

ALTER TABLE publications ADD COLUMN series INTEGER;
CREATE INDEX publications_by_series ON publications (series, number) WHERE series IS NOT NULL;

-- What all of a publication's copies say. In `notifications`, a `content` that is a number names one of these.
CREATE TABLE contents (
    number      INTEGER PRIMARY KEY,  -- the publication's `as_of`
    service     TEXT NOT NULL,
    publication INTEGER NOT NULL,
    check_at    INTEGER NOT NULL,  -- when it may have fallen out of use
    content     TEXT NOT NULL  -- JSON
);
CREATE INDEX contents_by_check ON contents (check_at);

-- The rows of `contents` that an entry needs, for itself and for the version that it replaced.
ALTER TABLE alerts ADD COLUMN shared INTEGER;
ALTER TABLE alerts ADD COLUMN previous_shared INTEGER;
ALTER TABLE alerts ADD COLUMN previous_number INTEGER;  -- if its JSON leaves that out
CREATE INDEX alerts_by_shared ON alerts (shared) WHERE shared IS NOT NULL;
CREATE INDEX alerts_by_previous_shared ON alerts (previous_shared) WHERE previous_shared IS NOT NULL;

-- Copies of a publication that have their numbers, and of which streams may have heard, but no rows yet.
CREATE TABLE assigned_copies (
    first       INTEGER PRIMARY KEY,  -- the others follow it
    publication INTEGER NOT NULL,
    at          INTEGER NOT NULL,
    subscribers TEXT NOT NULL  -- JSON
);

-- Summaries of blocks of notifications. PostgreSQL has indexes instead.
CREATE TABLE blocks (
    block       INTEGER PRIMARY KEY,  -- their number >> 11
    last_stamp  INTEGER,  -- once none is live
    subscribers BLOB NOT NULL  -- a Bloom filter
);
