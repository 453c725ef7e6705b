"""What the project declares about itself, and what a fresh installation can do."""

import ast
import json
import os
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from zipfile import ZipFile

import jupytext
import pytest
import yaml
from IPython.core.inputtransformer2 import TransformerManager

import cachegap
from books import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))[
    "project"
]


def normal(requirement):
    return re.split("[<>=;[]", requirement)[0].lower().replace("_", "-")


def imported(code):
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.split(".")[0]


def run(*command, cwd):
    done = subprocess.run(
        command, cwd=cwd, capture_output=True, encoding="utf-8", check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_whatever_the_package_and_the_notebooks_import_is_a_dependency():
    code = [
        path.read_text(encoding="utf-8") for path in (ROOT / "analysis").rglob("*.py")
    ]
    for path in (ROOT / "notebooks").glob("*.md"):
        cells = [
            cell.source
            for cell in jupytext.read(path).cells
            if cell.cell_type == "code"
        ]
        code += map(TransformerManager().transform_cell, cells)
    modules = (
        {name for source in code for name in imported(source)}
        - sys.stdlib_module_names
        - {"cachegap"}
    )
    declared = {normal(requirement) for requirement in PROJECT["dependencies"]}
    # Jupyter Book chooses the versions of its own parts.
    declared |= {
        "docutils",
        "ipython",
        "markdown-it-py",
        "nbclient",
        "nbformat",
        "pybtex",
        "sphinx",
        "traitlets",
    }
    owners = packages_distributions()
    assert {
        name
        for name in modules
        if declared.isdisjoint(map(normal, owners.get(name, [name])))
    } == set()


def test_every_dependency_has_a_lower_bound():
    assert [
        requirement
        for requirement in PROJECT["dependencies"]
        if ">=" not in requirement
    ] == []


def test_the_citation_names_this_version():
    assert (
        yaml.safe_load((ROOT / "CITATION.cff").read_text(encoding="utf-8"))["version"]
        == cachegap.__version__
    )


@pytest.mark.install
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_a_fresh_installation_works_in_an_empty_folder(tmp_path, origin):
    uv = (sys.executable, "-m", "uv")
    package = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        # By way of the sdist.
        run(*uv, "build", "--out-dir", "dist", ROOT, cwd=tmp_path)
        (package,) = (tmp_path / "dist").glob("*.whl")
        assert not any("data/scripts" in name for name in ZipFile(package).namelist())
    run(*uv, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    run(
        *uv,
        "pip",
        "install",
        "--python",
        "env",
        "--compile-bytecode",
        package,
        cwd=tmp_path,
    )
    command = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin") / "cachegap"
    empty = tmp_path / "empty"
    empty.mkdir()

    run(command, "book", "-o", "site", cwd=empty)
    assert [path.name for path in empty.iterdir()] == ["site"]
    assert (empty / "site/notebooks/index.html").is_file() and list(
        empty.glob("site/figures/*.svg")
    )

    rows = [
        f"2026-03-02T10:{minute:02}:{minute * 7 % 60:02}Z,"
        f"claude-sonnet-4-6,{1000 * minute},1000,50"
        for minute in range(60)
    ]
    (empty / "requests.csv").write_text(
        "\n".join(["time,model,read,write_5m,output", *rows]), encoding="utf-8"
    )
    run(command, "collect", "requests.csv", "-o", "archive.parquet", cwd=empty)
    for name, key, expected in [
        ("fit", "gaps", 59),
        ("bill", "write", 60_000),
        ("advise", "recommended", "5m"),
    ]:
        assert (
            json.loads(run(command, name, "archive.parquet", "--json", cwd=empty))[key]
            == expected
        )
