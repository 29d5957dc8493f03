"""Short messages that an SMS centre has accepted, and its receipts for them, as rows."""

import attrs

from gateway.store.database import Database, Row

_COLUMNS = "message_id, number, subscriber, is_awaited, awaited_receipts.reported_as"
_MESSAGES = "awaited_receipts JOIN notifications USING (number)"


@attrs.frozen
class ShortMessage:
    id: str
    number: int  # Of its notification.
    subscriber: str
    is_awaited: bool = attrs.field(converter=bool)
    reported_as: str | None  # Its ID as its receipt wrote it, once there has been one.


@attrs.frozen
class ReceiptTable:
    _database: Database

    def expect(self, message_id: str, number: int) -> None:
        self._database.write("REPLACE INTO awaited_receipts VALUES (?, ?, 1, NULL)", message_id, number)

    def abandon(self, number: int) -> None:
        self._database.write("UPDATE awaited_receipts SET is_awaited = 0 WHERE number = ?", number)

    def find(self, message_id: str) -> ShortMessage | None:
        row = self._database.one(f"SELECT {_COLUMNS} FROM {_MESSAGES} WHERE message_id = ?", message_id)
        return ShortMessage(*row) if row else None

    def close(self, message: ShortMessage, reported_as: str) -> None:
        query = "UPDATE awaited_receipts SET is_awaited = 0, reported_as = ? WHERE message_id = ?"
        self._database.write(query, reported_as, message.id)

    def awaits(self, number: int) -> bool:
        query = "SELECT 1 FROM awaited_receipts WHERE number = ? AND is_awaited"
        return self._database.one(query, number) is not None

    def hold(self, message: ShortMessage, spelling: str, report: tuple[str, str, str]) -> None:
        """`report` is a receipt's ID, outcome and reason, which are this message's under that spelling."""
        query = "INSERT OR IGNORE INTO unsure_receipts VALUES (?, ?, ?, ?, ?)"
        self._database.write(query, message.id, spelling, *report)

    def release(self, spelling: str) -> list[tuple[ShortMessage, Row]]:
        """What was held under this spelling. What was held under the others is dropped."""
        query = (
            f"SELECT spelling, {_COLUMNS}, unsure_receipts.reported_as, outcome, reason"
            " FROM unsure_receipts CROSS JOIN awaited_receipts USING (message_id)"
            " CROSS JOIN notifications USING (number)"  # CROSS makes SQLite start from the small table.
        )
        rows = list(self._database.rows(query))
        if rows:
            self._database.write("DELETE FROM unsure_receipts")
        return [(ShortMessage(*row[1:6]), row[6:]) for row in rows if row[0] == spelling]
