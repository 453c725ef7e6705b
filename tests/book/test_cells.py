"""The code that a reader sees in each chapter."""

import symtable

import pytest

from books import ROOT
from cachegap.book import contents

FOLDED = {"hide-input", "hide-cell"}
COLUMNS = 88


def code_of(path):
    """Each cell's code, and whether it is folded."""
    return [
        (cell.source, bool(FOLDED.intersection(cell.metadata.get("tags", ()))))
        for cell in contents.read(path).cells
        if cell.cell_type == "code"
    ]


def globals_read(scope):
    symbols = scope.get_symbols()
    names = {s.get_name() for s in symbols if s.is_global() and s.is_referenced()}
    return names.union(*map(globals_read, scope.get_children()))


def taken_from_folds(cells):
    """The names that a visible cell reads, and that a folded one was last to set."""
    hidden, taken = set(), set()
    for code, is_folded in cells:
        scope = symtable.symtable(code, "cell", "exec")
        symbols = scope.get_symbols()
        assigned = {s.get_name() for s in symbols if s.is_assigned() or s.is_imported()}
        if is_folded:
            hidden |= assigned
        else:
            hidden -= assigned
            taken |= hidden & globals_read(scope)
    return taken


@pytest.mark.parametrize("path", contents.chapters(ROOT), ids=lambda path: path.stem)
def test_visible_code_stands_alone_and_fits_the_page(path):
    cells = code_of(path)
    assert taken_from_folds(cells) == set()
    visible = "\n".join(code for code, is_folded in cells if not is_folded)
    assert [line for line in visible.splitlines() if len(line) > COLUMNS] == []


def test_a_name_from_a_folded_cell_is_noticed():
    cells = [
        ("a = b = 1", False),
        ("import c\nb = d = 2", True),
        ("d = 3\ndef f(): return a + b + c + d", False),
    ]
    assert taken_from_folds(cells) == {"b", "c"}
