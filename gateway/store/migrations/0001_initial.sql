-- Times are milliseconds since 1970, on the gateway's clock unless marked.

CREATE TABLE gateway (
    id          TEXT NOT NULL,
    last_number INTEGER NOT NULL,
    manual_time INTEGER
);
INSERT INTO gateway VALUES (lower(hex(randomblob(8))), 0, NULL);

CREATE TABLE notifications (
    number     INTEGER PRIMARY KEY,
    service    TEXT NOT NULL,
    subscriber TEXT NOT NULL,
    key        TEXT,
    reference  TEXT,  -- the service's own name for the submission
    content    TEXT NOT NULL,  -- JSON
    ttl        INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    send_at    INTEGER,
    sequence   INTEGER NOT NULL,  -- 0 until it enters the queue
    replaces   INTEGER,
    owed_until INTEGER NOT NULL,
    attempts   INTEGER NOT NULL,
    stamp      INTEGER NOT NULL,  -- the second of its first transmission, or 0
    handed_over INTEGER NOT NULL
);

-- An index on the subscriber alone would dirty one more page for every insert into a large table.
-- Leading with the block of numbers keeps inserts together, and a search pays one seek a block.
CREATE INDEX notifications_by_subscriber ON notifications (number >> 11, subscriber);
CREATE INDEX notifications_by_reference ON notifications (service, reference) WHERE reference IS NOT NULL;

-- A notification without an outcome is live. Finishing one appends here and leaves its row alone, so
-- only the narrow index on the number takes scattered writes.
CREATE TABLE outcomes (
    number      INTEGER NOT NULL UNIQUE,
    state       TEXT NOT NULL,
    reason      TEXT NOT NULL,
    finished_at INTEGER NOT NULL,
    replaced_by INTEGER
);
CREATE INDEX outcomes_by_time ON outcomes (finished_at);

CREATE TABLE subscribers (
    id      TEXT PRIMARY KEY,
    network TEXT,
    address TEXT UNIQUE,
    cookies BLOB  -- JSON
) WITHOUT ROWID;

CREATE TABLE subscriber_tokens (
    subscriber TEXT NOT NULL REFERENCES subscribers ON DELETE CASCADE,
    sha256     TEXT NOT NULL,
    PRIMARY KEY (subscriber, sha256)
) WITHOUT ROWID;

-- Short messages that an SMS centre has accepted and not yet reported on.
CREATE TABLE awaited_receipts (
    message_id TEXT PRIMARY KEY,
    number     INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX awaited_receipts_by_number ON awaited_receipts (number);

-- Reports of final states that their receivers have yet to accept.
CREATE TABLE outbox (
    number       INTEGER PRIMARY KEY,
    url          TEXT NOT NULL,
    content_type TEXT NOT NULL,
    body         BLOB NOT NULL,
    give_up_at   INTEGER NOT NULL  -- real time
);
