"""Inputs on which an earlier release was silently wrong, each with its right values."""

import json
import shutil

import pytest

from conftest import SHARED

FOLDERS = sorted(
    path.parent.relative_to(SHARED).as_posix()
    for path in SHARED.glob("faults*/*/expected.json")
)


@pytest.mark.parametrize("name", FOLDERS or ["absent"])
def test_the_bill_is_right_or_refused(shared, cli, tmp_path, name):
    folder = shutil.copytree(
        shared / name, tmp_path / name, ignore=lambda *_: ["expected.json"]
    )
    expected = json.loads((shared / name / "expected.json").read_text())
    del expected["about"]
    is_whole = expected.pop("whole_folder", False) or any(folder.glob(".*"))
    arguments = [
        *([folder] if is_whole else folder.iterdir()),
        *expected.pop("options", []),
        "--json",
    ]
    expected.pop("breaks", None)
    fit, may_refuse = expected.pop("fit", {}), expected.pop("or_refused", False)

    result = cli("bill" if expected else "fit", *arguments)
    if may_refuse and result.exit_code == 2:
        assert result.stderr.count("Error") == 1
        return
    for report, right in (
        (result, expected),
        *([(cli("fit", *arguments), fit)] if fit else []),
    ):
        found = json.loads(report.stdout)
        for key, value in right.items():
            assert found[key] == (
                pytest.approx(value, rel=1e-4) if isinstance(value, float) else value
            ), key
