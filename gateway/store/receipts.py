"""Short messages that an SMS centre has accepted and has yet to report on, as rows."""

import attrs

from gateway.store.database import Database


@attrs.frozen
class ReceiptTable:
    _database: Database

    def expect(self, message_id: str, number: int) -> None:
        self._database.write("REPLACE INTO awaited_receipts VALUES (?, ?)", message_id, number)

    def forget(self, number: int) -> None:
        self._database.write("DELETE FROM awaited_receipts WHERE number = ?", number)

    def take(self, message_id: str) -> tuple[int, str] | None:
        """Stop awaiting it, and give the number and subscriber of its notification."""
        row = self._database.one(
            "SELECT number, subscriber FROM awaited_receipts JOIN notifications USING (number)"
            " WHERE message_id = ?",
            message_id,
        )
        if row is None:
            return None
        self._database.write("DELETE FROM awaited_receipts WHERE message_id = ?", message_id)
        return row[0], row[1]

    def awaits(self, number: int) -> bool:
        return self._database.one("SELECT 1 FROM awaited_receipts WHERE number = ?", number) is not None
