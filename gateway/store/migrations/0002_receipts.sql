-- A short message is remembered for as long as its notification, so that a late or repeated receipt
-- finds it and is not taken for another's.
ALTER TABLE awaited_receipts ADD COLUMN is_awaited INTEGER NOT NULL DEFAULT 1;
ALTER TABLE awaited_receipts ADD COLUMN reported_as TEXT;  -- its ID, as its receipt wrote it

-- What a receipt says of a short message, if it proves that the centre spells IDs this way.
CREATE TABLE unsure_receipts (
    message_id  TEXT NOT NULL REFERENCES awaited_receipts ON DELETE CASCADE,
    spelling    TEXT NOT NULL,
    reported_as TEXT NOT NULL,
    outcome     TEXT NOT NULL,
    reason      TEXT NOT NULL,
    PRIMARY KEY (message_id, spelling)
) WITHOUT ROWID;
