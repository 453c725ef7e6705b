"""Move a finished site into the user's folder.

Only files that an earlier build wrote are replaced or removed.
"""

import contextlib
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from cachegap.errors import InputError
from cachegap.schema import BOOK_MANIFEST


def check(out: Path, names: Iterable[str] = ("index.html",)) -> None:
    """Refuse if writing `names` would replace someone else's file or follow a link."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. The book needs a folder.")
    ours = written(out)
    for name in sorted(names):
        path = out / name
        foreign = path.exists() and name not in ours
        taken = foreign or path.is_symlink() or path.is_dir()
        obstacle = _blocked_folder(out, name)
        if obstacle or taken:
            raise InputError(
                f"{obstacle or path} is in the way, and cachegap did not write it."
                " Move it, or choose another folder."
            )


def publish(site: Path, out: Path) -> None:
    names = set(change_times(site))
    check(out, names)
    before = written(out)
    out.mkdir(parents=True, exist_ok=True)
    # Copied beside the old book first: a full disk then fails before anything is
    # replaced.
    with tempfile.TemporaryDirectory(prefix=".cachegap-", dir=out) as folder:
        scratch = Path(folder)
        arrived = scratch / "site"
        shutil.copytree(site, arrived, copy_function=shutil.copyfile)
        _record(out, before | names, scratch)
        for name in names:
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (arrived / name).replace(out / name)
        for name in before - names:
            _remove(out, name)
        _record(out, names, scratch)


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
    manifest = out / BOOK_MANIFEST
    if not manifest.is_file():
        return set()
    names = manifest.read_text(encoding="utf-8", errors="replace").splitlines()
    return {
        name
        for name in names
        if name and not Path(name).anchor and ".." not in Path(name).parts
    }


def _record(out: Path, names: set[str], scratch: Path) -> None:
    draft = scratch / BOOK_MANIFEST
    draft.write_text("".join(f"{name}\n" for name in sorted(names)), encoding="utf-8")
    draft.replace(out / BOOK_MANIFEST)


def _folders(out: Path, name: str) -> list[Path]:
    """The folders between `out` and the file, innermost first."""
    return [out / folder for folder in Path(name).parents[:-1]]


def _blocked_folder(out: Path, name: str) -> Path | None:
    """The link or file that stands where one of the file's folders should be."""
    for folder in _folders(out, name):
        if folder.is_symlink() or folder.is_file():
            return folder
    return None


def _remove(out: Path, name: str) -> None:
    path = out / name
    if path.is_file() and not path.is_symlink() and not _blocked_folder(out, name):
        path.unlink()
        # Stops at the first folder that is not empty.
        with contextlib.suppress(OSError):
            for folder in _folders(out, name):
                folder.rmdir()
