"""Move a finished site into the user's folder, touching only files that an earlier
build wrote.
"""

import contextlib
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from cachegap.errors import InputError
from cachegap.schema import BOOK_MANIFEST


def check(out: Path, names: Iterable[str] = ("index.html",)) -> None:
    """Refuse if writing `names` into `out` would replace someone else's file, or follow
    a link.
    """
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. The book needs a folder.")
    ours = written(out)
    for name in sorted(names):
        path = out / name
        taken = (
            path.is_symlink() or path.is_dir() or (path.exists() and name not in ours)
        )
        if obstacle := _blocked_folder(out, name) or (path if taken else None):
            raise InputError(
                f"{obstacle} is in the way, and cachegap did not write it. Move it, or"
                " choose another folder."
            )


def publish(site: Path, out: Path) -> None:
    names = {
        path.relative_to(site).as_posix() for path in site.rglob("*") if path.is_file()
    }
    check(out, names)
    before = written(out)
    out.mkdir(parents=True, exist_ok=True)
    # Copied beside the old book first: a full disk then fails before anything is
    # replaced.
    with tempfile.TemporaryDirectory(prefix=".cachegap-", dir=out) as folder:
        arrived = shutil.copytree(
            site, Path(folder, "site"), copy_function=shutil.copyfile
        )
        _record(out, before | names, Path(folder))
        for name in names:
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (arrived / name).replace(out / name)
        for name in before - names:
            _remove(out, name)
        _record(out, names, Path(folder))


def change_times(out: Path) -> dict[str, int]:
    """When each file in `out` last changed."""
    files = (path for path in out.rglob("*") if path.is_file())
    return {path.relative_to(out).as_posix(): path.stat().st_ctime_ns for path in files}


def claim(out: Path, before: dict[str, int]) -> None:
    """Record as ours the files that have changed since the `change_times` `before`."""
    changed = {name for name, _ in change_times(out).items() - before.items()}
    _record(out, written(out) | changed, out)


def written(out: Path) -> set[str]:
    """The files of the last build.

    A damaged manifest cannot name anything outside `out`.
    """
    if not (out / BOOK_MANIFEST).is_file():
        return set()
    names = (
        (out / BOOK_MANIFEST).read_text(encoding="utf-8", errors="replace").splitlines()
    )
    return {
        name
        for name in names
        if name and not Path(name).anchor and ".." not in Path(name).parts
    }


def _record(out: Path, names: set[str], scratch: Path) -> None:
    (scratch / BOOK_MANIFEST).write_text(
        "".join(f"{name}\n" for name in sorted(names)), encoding="utf-8"
    )
    (scratch / BOOK_MANIFEST).replace(out / BOOK_MANIFEST)


def _folders(out: Path, name: str) -> list[Path]:
    """The folders between `out` and the file, innermost first."""
    return [out / folder for folder in Path(name).parents[:-1]]


def _blocked_folder(out: Path, name: str) -> Path | None:
    return next(
        (
            folder
            for folder in _folders(out, name)
            if folder.is_symlink() or folder.is_file()
        ),
        None,
    )


def _remove(out: Path, name: str) -> None:
    path = out / name
    if path.is_file() and not path.is_symlink() and not _blocked_folder(out, name):
        path.unlink()
        # Stops at the first folder that is not empty.
        with contextlib.suppress(OSError):
            for folder in _folders(out, name):
                folder.rmdir()
