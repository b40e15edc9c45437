"""Features that have been computed before, on disk."""

import contextlib
import hashlib
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import platformdirs

from controversy.errors import InputError

LARGEST = 20e9
"""Beyond this many bytes, the caches of the models that were used longest ago are removed."""


def cache_folder() -> Path:
    return Path(os.environ.get("CONTROVERSY_CACHE") or platformdirs.user_cache_dir("controversy"))


def digest(parts: Iterable[str | bytes | np.ndarray]) -> bytes:
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            total.update(f"{part.dtype}{part.shape}".encode())
            part = part.tobytes()
        total.update(b"%d:" % len(part))
        total.update(part.encode() if isinstance(part, str) else part)
    return total.digest()


class Shelf:
    """One model's float32 features, by the digest of each stimulus's content."""

    def __init__(self, connection: sqlite3.Connection, shape: tuple[int, ...]):
        self._connection, self._shape = connection, shape

    def get(self, contents: Sequence[bytes]) -> dict[bytes, np.ndarray]:
        marks = ",".join("?" * len(contents))
        rows = self._connection.execute(f"SELECT * FROM rows WHERE content IN ({marks})", contents)
        return {key: np.frombuffer(value, "<f4").reshape(self._shape) for key, value in rows}

    def put(self, rows: Mapping[bytes, np.ndarray]) -> None:
        with self._connection:
            self._connection.executemany(
                "INSERT OR REPLACE INTO rows VALUES (?, ?)",
                ((key, row.astype("<f4").tobytes()) for key, row in rows.items()),
            )


@contextlib.contextmanager
def shelf(folder: Path, identity: bytes, witness: np.ndarray) -> Iterator[Shelf]:
    """Open a model's shelf.

    Args:
        folder: Holds every shelf.
        identity: The digest of the model's weights, layer and preprocessing.
        witness: Its features for one fixed stimulus. Code can change while the weights do not,
            so a shelf that remembers other features is not this model's.
    """
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    for variant in range(2**16):
        path = (
            folder
            / f"features-{digest([identity, str((witness.shape, variant))]).hex()[:32]}.sqlite"
        )
        try:
            with contextlib.closing(sqlite3.connect(path, timeout=60)) as connection:
                connection.execute(
                    "CREATE TABLE IF NOT EXISTS rows (content BLOB PRIMARY KEY, value BLOB)"
                )
                with connection:
                    first = witness.astype("<f4").tobytes()
                    connection.execute("INSERT OR IGNORE INTO rows VALUES (?, ?)", (b"", first))
                own = Shelf(connection, witness.shape)
                if np.linalg.norm(own.get([b""])[b""] - witness) <= 1e-4 * np.linalg.norm(witness):
                    path.touch()
                    _make_room(folder, path)
                    yield own
                    return
        except sqlite3.Error as error:
            raise InputError(
                f"The feature cache {path} failed ({error}). Delete that file, set "
                "CONTROVERSY_CACHE to another folder, or turn the cache off."
            ) from error


def _make_room(folder: Path, keep: Path) -> None:
    total = 0
    for path in sorted(folder.glob("features-*.sqlite"), key=os.path.getmtime, reverse=True):
        total += path.stat().st_size
        if total > LARGEST and path != keep:
            path.unlink(missing_ok=True)
