"""What each log gave, remembered in the user's cache folder, so that only changed logs are read again.

An entry's key is a hash of the log's path and status, the options and cachegap's code. The key is not
stored. It signs the entry, so that a stale or damaged one is never used, and scrambles it, since a label
or an id may be private. After any fault, the log is read afresh.
"""

import hashlib
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import msgspec
import platformdirs

import cachegap
from cachegap.schema import ReadOptions
from cachegap.sources.logs import reading, registry
from cachegap.sources.unpacking import MB

MAX_BYTES = 256 * MB
MAX_AGE = 90 * 86400  # seconds
DISK_BLOCK = 4096
TICK = 0.02  # seconds; the coarsest step of a file clock that shows fractions
HAS_CHANGE_TIME = os.name != "nt"  # which moves on every write, and cannot be put back


class Cache:
    """Reads logs with one set of options."""

    def __init__(self, options: ReadOptions) -> None:
        self.options, self.label = options, ascii(options).encode()
        self.folder: Path | None = None
        if options.cache and os.environ.get("CACHEGAP_NO_CACHE", "") in ("", "0"):
            with suppress(RuntimeError):  # a user without a home
                self.folder = (
                    platformdirs.user_cache_path("cachegap", appauthor=False) / "logs"
                )

    def recall(self, path: Path) -> reading.Reading | None:
        """What the log gave, if nothing has changed since."""
        with suppress(OSError):
            if entry := self._entry(path):
                with open(entry[0], "rb", buffering=0) as file:
                    signature, body = file.read(32), file.read()
                if signature == _digest(entry[1], body):
                    return msgspec.msgpack.decode(
                        _scramble(body, entry[1]), type=reading.Reading
                    )
        return None

    def read(self, path: Path, advance: Callable[[int], object]) -> reading.Reading:
        """Read the log, and remember it."""
        entry = self._entry(path)  # first, so that a write during the read outdates it
        result = reading.read(path, self.options, advance)
        if entry and result.lasting:
            with suppress(OSError, UnicodeError):
                body = _scramble(msgspec.msgpack.encode(result), entry[1])
                os.makedirs(os.path.dirname(entry[0]), 0o700, exist_ok=True)
                with open(entry[0], "wb", opener=partial(os.open, mode=0o600)) as file:
                    file.write(_digest(entry[1], body) + body)
        return result

    def prune(self) -> None:
        """Delete the oldest entries until the rest are within the limits."""
        total, oldest = 0, time.time() - MAX_AGE
        with suppress(OSError):
            entries = list(os.scandir(self.folder)) if self.folder else []
            for entry in sorted(entries, key=lambda entry: -entry.stat().st_mtime):
                total += entry.stat().st_size + DISK_BLOCK
                if total > MAX_BYTES or entry.stat().st_mtime < oldest:
                    os.remove(entry)

    def _entry(self, path: Path) -> tuple[str, bytes] | None:
        """Its file and its key. None within a tick of the log's last change, as another might not show."""
        with suppress(OSError):
            status = path.stat()
            if self.folder and abs(time.time() - status.st_ctime) > (
                TICK if status.st_ctime_ns % 10**9 else 2
            ):
                where = os.fsencode(path.absolute()) + b"\0" + self.label
                state = b"%d %d %d %d" % (
                    status.st_ino,
                    status.st_size,
                    status.st_mtime_ns,
                    status.st_ctime_ns,
                )
                key = _digest(
                    _code(), where, state, b"" if HAS_CHANGE_TIME else _checksum(path)
                )
                return f"{self.folder}/{_digest(where).hex()[:32]}", key
        return None


@cache
def _code() -> bytes:
    files = sorted(Path(cachegap.__file__).parent.rglob("*.py"))
    versions = [cachegap.__version__, sys.version, msgspec.__version__, registry.TOOLS]
    return _digest(ascii(versions).encode(), *map(Path.read_bytes, files))


def _checksum(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _digest(*parts: bytes) -> bytes:
    return hashlib.sha256(b"\0".join(parts)).digest()


def _scramble(data: bytes, key: bytes) -> bytes:
    """Its own inverse."""
    stream = hashlib.shake_128(key).digest(len(data))
    return (int.from_bytes(data) ^ int.from_bytes(stream)).to_bytes(len(data))
