"""Read logs in other processes while this one imports what it needs next.

Workers are plain subprocesses that run this module. `multiprocessing` would either fork, which is unsafe
beside threads, or run the user's script again in each worker, and loky is slower to start.
"""

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from cachegap.errors import InputError
from cachegap.sources.logs.cache import Cache
from cachegap.sources.logs.reading import Reading
from cachegap.sources.unpacking import MB

BYTES_PER_WORKER = 32 * MB  # less is read sooner than a worker starts
MAX_WORKERS = 8
PROGRESS_STEP = 32 * MB

Readings = dict[Path, Reading]
Advance = Callable[[int], object]


@contextmanager
def started(
    sizes: Mapping[Path, int], cache: Cache, advance: Advance
) -> Iterator[Callable[[], Readings]]:
    """Start reading the files, and give a function that waits for the result."""
    count = min(
        sum(sizes.values()) // BYTES_PER_WORKER, len(sizes), processors(), MAX_WORKERS
    )
    if not count:
        yield lambda: read(sizes, cache, advance)
        return
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))
    }
    with ExitStack() as stack:
        threads = stack.enter_context(ThreadPoolExecutor(count))
        results = []
        for paths in share_out(sizes, count):
            command = [sys.executable, "-P", "-m", __name__]
            worker = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
            )
            stack.callback(
                worker.kill
            )  # if this process is interrupted, so that its thread ends too
            results.append(threads.submit(converse, worker, (paths, cache), advance))
        yield lambda: {
            path: each
            for _ in range(count)
            for path, each in results.pop().result().items()
        }


def read(paths: Iterable[Path], cache: Cache, advance: Advance) -> Readings:
    return {path: cache.read(path, advance) for path in paths}


def processors() -> int:
    return (
        len(os.sched_getaffinity(0))
        if hasattr(os, "sched_getaffinity")
        else os.cpu_count() or 1
    )


def share_out(sizes: Mapping[Path, int], count: int) -> list[list[Path]]:
    """Lists of about equal size in bytes, fixed in advance so that no worker waits on this busy process."""
    shares: list[list[Path]] = [[] for _ in range(count)]
    loads = [0] * count
    for path in sorted(sizes, key=sizes.__getitem__, reverse=True):
        lightest = loads.index(min(loads))
        shares[lightest].append(path)
        loads[lightest] += sizes[path]
    return shares


def converse(
    worker: subprocess.Popen[bytes], job: object, advance: Advance
) -> Readings:
    assert worker.stdin and worker.stdout
    with suppress(EOFError, OSError, pickle.UnpicklingError), worker:
        pickle.dump(job, worker.stdin)
        worker.stdin.close()
        while isinstance(message := pickle.load(worker.stdout), int):
            advance(message)
        if isinstance(message, InputError):
            raise message
        return message
    raise ChildProcessError(
        f"a process that was reading logs stopped with exit status {worker.returncode}"
    )


def work() -> None:
    """Take a job from standard input. Answer with counts of bytes read, then the result or a refusal."""
    unreported = 0

    def send(message: object) -> None:
        pickle.dump(message, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
        sys.stdout.buffer.flush()

    def advance(size: int) -> None:
        nonlocal unreported
        unreported += size
        if unreported >= PROGRESS_STEP:
            send(unreported)
            unreported = 0

    gc.freeze()
    gc.set_threshold(
        200_000
    )  # reading makes few cycles, and looking for them is a twentieth of its time
    paths, cache = pickle.load(sys.stdin.buffer)
    try:
        send(read(paths, cache, advance))
    except InputError as refusal:
        send(refusal)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt, BrokenPipeError):  # the parent reports both
        work()
