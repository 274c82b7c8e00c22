"""The journal's storage: a SQLite table of checksummed rows, written by a background thread.

A second thread flushes the write-ahead log to the disk, so that no commit waits for an earlier one's flush.
"""

import os
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from habitree.common.errors import Diagnostic, HabitreeError, InputError, Location

APPLICATION_ID = int.from_bytes(b"HabJ")
FORMAT_VERSION = 1
MAX_LOG_BYTES = 4 * 2**20  # to which the write-ahead log is truncated after a checkpoint

type Rows = Mapping[tuple[str, str], bytes | None]
"""The new value of each (kind, key). None deletes the row."""

_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE entries (kind TEXT, key TEXT, value BLOB NOT NULL, checksum INT, PRIMARY KEY (kind, key)) WITHOUT ROWID;
COMMIT;
"""


def list_journal_paths(path: Path) -> list[Path]:
    """Return the files that the journal at `path` writes."""
    return [path, path.with_name(f"{path.name}-wal")]


class JournalFile:
    """Locks and reads a journal. Nothing is written before `start_writing`.

    Args:
        path: The file, which need not exist.

    Attributes:
        stored_rows: The value of each row when the file was opened, by kind and key.

    Raises:
        InputError: The file cannot be opened, is in use, is damaged, or is not a journal of a known version.
    """

    def __init__(self, path: str | Path) -> None:
        self.name = str(path)
        self.stored_rows: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
        self._writer, self._flusher = (ThreadPoolExecutor(1, "habitree-journal") for _ in range(2))
        path = Path(path).resolve()
        self._log_path = list_journal_paths(path)[1]
        try:
            self._connection = sqlite3.connect(path, timeout=0, autocommit=True, check_same_thread=False)
        except sqlite3.Error as error:
            raise self.make_error(f"cannot open the journal: {error}") from None
        try:
            # Closing would merge the log of a killed run into the file, and a refused journal must stay untouched.
            self._connection.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, self._log_path.exists())
            self._read_rows()
        except BaseException as error:
            self.close()
            if isinstance(error, sqlite3.Error | UnicodeError):
                raise self.make_error(_describe_error(error)) from None
            raise

    def make_error(self, cause: str) -> InputError:
        """Return an InputError with the message `cause`, located at the file."""
        return InputError(Diagnostic(cause, Location(self.name)))

    def start_writing(self, rows: Rows) -> None:
        """Create the table if the file is new, write `rows` to the disk, and discard `stored_rows`."""
        self.stored_rows.clear()
        try:
            self._connection.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, False)
            self._connection.executescript(f"PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = {MAX_LOG_BYTES}")
            self._connection.execute("PRAGMA synchronous = FULL")
            if self._is_new:
                self._connection.executescript(_SCHEMA)
            self._write_rows(rows)  # SQLite flushes this one, with the new files' directory entries
            self._connection.execute("PRAGMA synchronous = NORMAL")
        except sqlite3.Error as error:
            raise self.make_error(f"cannot write the journal: {error}") from None

    def submit_rows(self, rows: Rows, is_synchronous: bool) -> "Future[None]":
        """Write `rows` in one transaction, after those submitted earlier.

        Args:
            rows: The changes.
            is_synchronous: Whether to flush this and the earlier transactions to the disk, to survive a power cut.

        Returns:
            A future that is done after the commit and the flush. It has a HabitreeError if the write has failed.
        """
        try:
            commit = self._writer.submit(self._write_rows, rows)
            return self._flusher.submit(self._flush_log, commit) if is_synchronous else commit
        except RuntimeError:  # Python joins the threads before the `atexit` handler that stops the executive
            self._write_rows(rows)
            future: Future[None] = Future()
            future.set_result(None)
            return future  # `close` follows, which flushes it

    def close(self) -> None:
        """Finish the submitted writes, and release the lock."""
        self._writer.shutdown()
        self._flusher.shutdown()
        self._connection.close()

    def _read_rows(self) -> None:
        execute = self._connection.execute
        execute("PRAGMA locking_mode = EXCLUSIVE")  # the lock of the next transaction is kept until `close`
        execute("BEGIN EXCLUSIVE")
        (application_id,), (version,) = (
            execute(f"PRAGMA {name}").fetchone() for name in ("application_id", "user_version")
        )
        self._is_new = not (application_id or execute("SELECT 1 FROM sqlite_master").fetchone())
        if not self._is_new:
            if application_id != APPLICATION_ID:
                raise self.make_error("this database is not a habitree journal")
            if version != FORMAT_VERSION:
                raise self.make_error(f"the journal has format {version}, and this release reads {FORMAT_VERSION}")
            if (problem := execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
                raise self.make_error(f"the journal is damaged: {problem.splitlines()[-1]}")
            for kind, key, value, checksum in execute("SELECT kind, key, value, checksum FROM entries"):
                if not isinstance(value, bytes) or checksum != _compute_checksum(kind, key, value):
                    raise self.make_error("the journal is damaged: a row does not match its checksum")
                self.stored_rows[kind][key] = value
        execute("ROLLBACK")

    def _flush_log(self, commit: "Future[None]") -> None:
        commit.result()
        try:
            with self._log_path.open("r+b", buffering=0) as log_file:  # SQLite's lock is on the other file
                os.fsync(log_file)
        except OSError as error:
            raise HabitreeError(f"{self.name}: cannot write the journal: {error.strerror}") from None

    def _write_rows(self, rows: Rows) -> None:
        connection = self._connection
        deleted = [key for key, value in rows.items() if value is None]
        replaced = [(*key, value, _compute_checksum(*key, value)) for key, value in rows.items() if value is not None]
        try:
            connection.execute("BEGIN")
            connection.executemany("DELETE FROM entries WHERE kind = ? AND key = ?", deleted)
            connection.executemany("REPLACE INTO entries VALUES (?, ?, ?, ?)", replaced)
            connection.execute("COMMIT")
        except sqlite3.Error as error:
            connection.close()  # a later transaction would lack this one's rows, so none may follow
            raise HabitreeError(f"{self.name}: cannot write the journal: {error}") from None


def _compute_checksum(kind: str, key: str, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(f"{kind} {key}".encode()))


def _describe_error(error: Exception) -> str:
    match getattr(error, "sqlite_errorcode", 0) & 0xFF:
        case sqlite3.SQLITE_BUSY:
            return "the journal is in use by another executive"
        case sqlite3.SQLITE_NOTADB:
            return "this file is not a habitree journal, or its header is damaged"
        case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_IOERR:
            return f"cannot open the journal: {error}"
    return f"the journal is damaged: {error}"
