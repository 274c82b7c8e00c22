"""The SQLite store of an experiment's completed runs. A killed process loses none of them."""

import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from habitree.common.errors import InputError

STORE_FILE_NAME = "runs.sqlite"


class ResultStore:
    """The results of runs in `database`, keyed by the cell's digest and the seed."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def get_seeds(self, digest: str) -> set[int]:
        """Return the seeds of the stored runs of the cell with `digest`."""
        return {int(seed) for (seed,) in self._database.execute("SELECT seed FROM runs WHERE digest = ?", (digest,))}

    def get_results(self, digest: str, seed: int) -> Any:
        """Return the stored results for `digest` and `seed`."""
        query = "SELECT results FROM runs WHERE digest = ? AND seed = ?"
        return json.loads(zlib.decompress(self._database.execute(query, (digest, str(seed))).fetchone()[0]))

    def add_results(self, digest: str, seed: int, results: Any) -> None:
        """Store `results` for `digest` and `seed`. They are on disk when this returns."""
        compressed = zlib.compress(json.dumps(results).encode())
        self._database.execute("INSERT INTO runs VALUES (?, ?, ?)", (digest, str(seed), compressed))


@contextmanager
def open_result_store(directory: Path) -> Iterator[ResultStore]:
    """Open or create the result store in `directory`, with an exclusive lock.

    Raises:
        InputError: The directory cannot be created, another process holds the lock, or the database fails.
    """
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot create the directory {str(directory)!r}: {error.strerror}") from None
    try:
        with closing(sqlite3.connect(directory / STORE_FILE_NAME, timeout=0, isolation_level=None)) as database:
            database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; BEGIN EXCLUSIVE;"
                "CREATE TABLE IF NOT EXISTS runs (digest TEXT, seed TEXT, results BLOB, PRIMARY KEY (digest, seed));"
                "COMMIT;"
            )
            yield ResultStore(database)
    except sqlite3.Error as error:
        cause = "locked by another experiment" if "locked" in str(error) else str(error)
        raise InputError(f"{directory / STORE_FILE_NAME}: {cause}") from None
