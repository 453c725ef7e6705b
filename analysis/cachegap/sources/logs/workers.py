"""Read logs in other processes, while this one imports what it needs next."""

import gc
import importlib
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

from cachegap.sources.logs.cache import Cache
from cachegap.sources.logs.reading import Reading
from cachegap.sources.unpacking import MB

T = TypeVar("T")

BYTES_PER_WORKER = 16 * MB  # less is read sooner than a worker starts
MAX_WORKERS = 8
BYTES_PER_TASK = 16 * MB  # enough to outweigh the cost of handing a task over
LONG_READ = 512 * MB  # from here on, a progress bar is worth its import


def read(
    sizes: Mapping[Path, int], cache: Cache, progress: bool, preload: Iterable[str]
) -> dict[Path, Reading]:
    """Read the files, which are given with their sizes, and import `preload`."""
    total = sum(sizes.values())
    count = min(total // BYTES_PER_WORKER, len(sizes), processors(), MAX_WORKERS)
    # A worker of the user's own pool may not start others.
    if not count or multiprocessing.current_process().daemon:
        return cache.read(sizes)
    readings: dict[Path, Reading] = {}
    with start_pool(count) as pool:
        tasks = [pool.submit(cache.read, paths) for paths in share_out(sizes)]
        try:
            for module in preload:
                importlib.import_module(module)
            for task in with_bar(tasks) if progress and total >= LONG_READ else tasks:
                readings |= task.result()
        except BrokenExecutor:
            raise ChildProcessError("A process that was reading logs died.") from None
        finally:
            for task in tasks:  # so that a refusal or an interrupt need not wait
                task.cancel()
    return readings


def processors() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def start_pool(count: int) -> Executor:
    """Workers that do not run the user's script again, as the default ones may."""
    # A fork has nothing to import, but is safe only on Linux and beside no thread.
    if sys.platform == "linux" and len(os.listdir("/proc/self/task")) == 1:
        return ProcessPoolExecutor(count, multiprocessing.get_context("fork"), prepare)
    import loky

    return loky.ProcessPoolExecutor(count, initializer=prepare)


def prepare() -> None:
    """Runs in each worker before its first task."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent reports an interrupt
    threading.Thread(target=end_with, args=[os.getppid()], daemon=True).start()
    # Reading makes few cycles, and looking for them would take a twentieth of its time.
    gc.freeze()
    gc.set_threshold(200_000)


def end_with(parent: int) -> None:
    """A worker whose parent was killed would wait for a task for ever."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def share_out(sizes: Mapping[Path, int]) -> Iterator[list[Path]]:
    """Tasks of about equal size. The largest files go first, lest one end alone."""
    paths: list[Path] = []
    size = 0
    for path in sorted(sizes, key=sizes.__getitem__, reverse=True):
        paths.append(path)
        size += sizes[path]
        if size >= BYTES_PER_TASK:
            yield paths
            paths, size = [], 0
    yield paths


def with_bar(tasks: list[T]) -> Iterable[T]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    return track(tasks, "Reading logs", console=console, refresh_per_second=4)
