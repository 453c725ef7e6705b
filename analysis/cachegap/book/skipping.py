"""A cell that does not apply to the data ends with the reason, and the rest run on.

The names that it had yet to assign are withdrawn, so that a later cell which needs one
is skipped too, and never shows an older value.
"""

import ast
import symtable
from typing import Any

import matplotlib.pyplot as plt
from IPython import get_ipython
from IPython.display import display

from cachegap.book import markup
from cachegap.errors import TooLittleData

_withdrawn: dict[str | None, str] = {}  # Name -> reason.


def need(condition: object, otherwise: str) -> None:
    """Unless `condition` holds, show `otherwise` and skip the rest of the cell."""
    if not condition:
        raise TooLittleData(otherwise)


def install(shell: Any) -> None:
    _withdrawn.clear()
    shell.set_custom_exc((TooLittleData, NameError), _explain)
    shell.events.register("post_run_cell", _run_on)


def _reason(error: BaseException | None) -> str | None:
    if isinstance(error, NameError):
        return _withdrawn.get(error.name)
    return str(error) if isinstance(error, TooLittleData) else None


def _explain(
    shell: Any,
    kind: type,
    error: BaseException,
    trace: Any,
    tb_offset: int | None = None,
) -> None:
    if (reason := _reason(error)) is None:
        shell.showtraceback((kind, error, trace), tb_offset=tb_offset)
        return
    plt.close("all")
    notice = f"*Skipped for this data.* {markup.text(reason)}"
    display({"text/markdown": notice}, metadata={"skipped": True}, raw=True)


def _run_on(result: Any) -> None:
    """Withdraw the names that a skipped cell had yet to assign, and clear its error."""
    if result is None or (reason := _reason(result.error_in_exec)) is None:
        return
    shell = get_ipython()
    line = result.error_in_exec.__traceback__.tb_next.tb_lineno
    cell = ast.parse(shell.transform_cell(result.info.raw_cell))
    unfinished = "\n".join(
        ast.unparse(step) for step in cell.body if (step.end_lineno or 0) >= line
    )
    for symbol in symtable.symtable(unfinished, "cell", "exec").get_symbols():
        if symbol.is_assigned():
            shell.user_ns.pop(symbol.get_name(), None)
            _withdrawn[symbol.get_name()] = reason
    result.error_in_exec = None
