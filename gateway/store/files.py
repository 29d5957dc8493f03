"""Notices when a database's files have been deleted or replaced, since SQLite goes on writing to them."""

import os
import time
from pathlib import Path

from gateway.store.engine import StoreError

COARSEST_TIME = 1.1  # Seconds. Within so long, two changes to a folder may give it the same time.


class DatabaseFiles:
    def __init__(self, path: Path) -> None:
        self._folder = str(path.parent)
        self._inodes = {file: os.stat(file).st_ino for file in (str(path), f"{path}-wal")}
        self._checked: tuple[int, int] | None = None  # The folder's inode and time, when all was well.

    def check(self) -> None:
        """Raise unless they are the same files.

        Deleting or replacing one changes its folder, so mostly only that is looked at. Once the log's times
        have been read, Linux stores new ones at its next write, which costs a commit 20 µs.
        """
        try:
            now, folder = time.time(), os.stat(self._folder)
            if (state := (folder.st_ino, folder.st_ctime_ns)) == self._checked:
                return
            if all(os.stat(file).st_ino == inode for file, inode in self._inodes.items()):
                self._checked = state if now - folder.st_ctime > COARSEST_TIME else None
                return
        except OSError:
            pass
        raise StoreError("a file of the database has been deleted or replaced; restart the gateway")
