"""What each log gave, kept in the user's cache folder so that it is read only once.

An entry's key is a hash of the log's path and status, and of the readers' code. The key
is not stored. It signs the entry, so that a stale or damaged one is never used, and
scrambles it, since a label or an id may be private. After any fault, the log is read
afresh.
"""

import hashlib
import os
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from cachegap import __version__, user_cache
from cachegap.schema import ReadOptions
from cachegap.sources.logs import reading
from cachegap.sources.logs.reading import Reading
from cachegap.sources.unpacking import MB

MAX_BYTES = 256 * MB
MAX_AGE = 90 * 86400  # seconds
DISK_BLOCK = 4096
# Seconds; the coarsest steps of file clocks that show fractions, and that do not.
TICK, SLOW_TICK = 0.02, 2
HAS_CHANGE_TIME = os.name != "nt"  # which moves on every write, and cannot be put back
DIGEST_BYTES = 32


class Cache:
    def __init__(self, options: ReadOptions) -> None:
        self.code = _code()
        self.folder = user_cache.path("logs") if options.cache else None

    def recall(self, path: Path) -> Reading | None:
        """What the log gave, if nothing has changed since."""
        with suppress(OSError), open(self._entry(path), "rb", buffering=0) as file:
            signature, body = file.read(DIGEST_BYTES), file.read()
            key = self._key(path)
            if key and signature == _digest(key, body):
                return msgspec.msgpack.decode(_scramble(body, key), type=Reading)
        return None

    def read(self, paths: Iterable[Path]) -> dict[Path, Reading]:
        """Read the logs, and remember them."""
        readings = {}
        for path in paths:
            key = self._key(path)  # first, so that a write during the read outdates it
            readings[path] = reading.read(path)
            if key and readings[path].cacheable:
                with suppress(OSError, UnicodeError):
                    self._store(path, key, readings[path])
        return readings

    def prune(self) -> None:
        """Delete the oldest entries until the rest are within the limits."""
        total, oldest = 0, time.time() - MAX_AGE
        with suppress(OSError):
            entries = list(os.scandir(self.folder)) if self.folder else []
            for entry in sorted(entries, key=lambda entry: -entry.stat().st_mtime):
                total += entry.stat().st_size + DISK_BLOCK
                if total > MAX_BYTES or entry.stat().st_mtime < oldest:
                    os.remove(entry)

    def _store(self, path: Path, key: bytes, result: Reading) -> None:
        body = _scramble(msgspec.msgpack.encode(result), key)
        entry = self._entry(path)
        os.makedirs(os.path.dirname(entry), 0o700, exist_ok=True)
        with open(entry, "wb", opener=partial(os.open, mode=0o600)) as file:
            file.write(_digest(key, body) + body)

    def _entry(self, path: Path) -> str:
        if not self.folder:
            raise FileNotFoundError("the cache is off")
        return f"{self.folder}/{_digest(_place(path)).hex()[:32]}"

    def _key(self, path: Path) -> bytes | None:
        """None within a tick of the log's last change, as another might not show."""
        with suppress(OSError):
            status = path.stat()
            tick = TICK if status.st_ctime_ns % 10**9 else SLOW_TICK
            if self.folder and abs(time.time() - status.st_ctime) > tick:
                times = (status.st_mtime_ns, status.st_ctime_ns)
                state = ascii((status.st_ino, status.st_size, times)).encode()
                content = b"" if HAS_CHANGE_TIME else _checksum(path)
                return _digest(self.code, _place(path), state, content)
        return None


def _code() -> bytes:
    """Changes with anything that a reader may import."""
    package = Path(__file__).parents[2]
    files = sorted([*package.glob("*.py"), *package.glob("sources/**/*.py")])
    versions = ascii([__version__, sys.version, msgspec.__version__]).encode()
    return _digest(versions, *map(Path.read_bytes, files))


def _place(path: Path) -> bytes:
    return os.fsencode(path.absolute())


def _checksum(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _digest(*parts: bytes) -> bytes:
    return hashlib.sha256(b"\0".join(parts)).digest()


def _scramble(data: bytes, key: bytes) -> bytes:
    """Scrambles with the key, or undoes that."""
    stream = hashlib.shake_128(key).digest(len(data))
    return (int.from_bytes(data) ^ int.from_bytes(stream)).to_bytes(len(data))
