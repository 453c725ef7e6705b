"""The manual's examples run, and what it says of the commands and the data is so."""

import json
import pkgutil
import re
import shlex

import pytest

import odd_data
from cachegap.cli import app
from cachegap.research import ensemble
from cachegap.resources import ROOT, published

MANUAL = sorted((ROOT / "book" / "manual").glob("*.md"))
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    *MANUAL,
    *sorted((ROOT / "data").rglob("README.md")),
]
TEXT = {page: page.read_text(encoding="utf-8") for page in PAGES}
COMMANDS, TABLES = (
    TEXT[ROOT / "book" / "manual" / name] for name in ("commands.md", "tables.md")
)


def blocks(text, language):
    return re.findall(rf"```(?:{language})\n(.*?)```", text, re.DOTALL)


def section(command):
    return re.search(
        rf"^## `cachegap {command}`$(.*?)^## ", COMMANDS, re.DOTALL | re.MULTILINE
    )[1]


def keys(value):
    """Of a JSON document, at any depth."""
    if isinstance(value, dict):
        return set(value) | keys(list(value.values()))
    return set().union(*map(keys, value)) if isinstance(value, list) else set()


EXAMPLES = {
    f"{page.stem}-{no}": code
    for page in MANUAL
    for no, code in enumerate(blocks(TEXT[page], "python"))
}
# The book's own tests build it.
CALLS = re.findall(
    r"^cachegap ((?!book).*)$", "".join(blocks(COMMANDS, "sh")), re.MULTILINE
)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    odd_data.month().to_parquet("month.parquet")
    return tmp_path


@pytest.mark.parametrize("name", EXAMPLES)
def test_python_examples(folder, name):
    assert "assert" in EXAMPLES[name], "an example shows its result with an assertion"
    exec(compile(EXAMPLES[name], name, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("call", CALLS)
def test_command_examples(folder, cli, call):
    result = cli(*shlex.split(call))
    assert (result.exit_code, bool(result.stdout)) == (0, True)


def test_the_price_file_example(folder, cli):
    (folder / "prices.csv").write_text(*blocks(COMMANDS, "text"))
    listed, own = (
        cli("bill", "month.parquet", *more).stdout
        for more in ([], ["--prices", "prices.csv"])
    )
    assert "total" in own
    assert own != listed


@pytest.mark.parametrize("command", ["advise", "bill", "plan", "fit", "collect"])
def test_every_json_key_is_described(folder, cli, command):
    call = next(call for call in CALLS if call.startswith(command))
    printed = keys(json.loads(cli(*shlex.split(call), "--json").stdout))
    common = COMMANDS.partition("\n## ")[0]
    assert printed <= set(re.findall(r"`(\w+)`", common + section(command)))
    rows = re.findall(r"^\| Key \|.*?\n\n", section(command), re.DOTALL | re.MULTILINE)
    first_cells = "".join(re.findall(r"^\|[^|]*", "".join(rows), re.MULTILINE))
    assert set(re.findall(r"`(\w+)`", first_cells)) <= printed


@pytest.mark.parametrize("command", app.commands.values(), ids=lambda each: each.name)
def test_every_option_is_described(command):
    def named(text):
        return set(re.findall(r"(?<=[ `])--[a-z-]+", text))

    offered = {
        name
        for each in command.params
        for name in each.opts + each.secondary_opts
        if name[:2] == "--"
    }
    common = named(TABLES) | {"--json", "--prices", "--read-cache", "--no-read-cache"}
    assert offered - common == named(section(command.name)) - common


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere_and_commands_can_be_pasted(page):
    for name, anchor in re.findall(
        r'(?:\]\(|src=")(?!http)([^)#"]*)#?([^)"]*)', TEXT[page]
    ):
        target = (page.parent / name if name else page).read_text(encoding="utf-8")
        titles = re.findall(r"^#+ (.*)", target.lower(), re.MULTILINE)
        assert anchor in [
            "",
            *(re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles),
        ], name
    # A prompt is copied along with the command, and zsh takes a comment for arguments.
    assert not re.search(
        r"^\$ | # ", "".join(blocks(TEXT[page], "sh|console")), re.MULTILINE
    )


def test_the_reference_names_what_exists():
    names = re.findall(
        r"^\.\. auto\w+:: (\S+)",
        TEXT[ROOT / "book" / "manual" / "api.md"],
        re.MULTILINE,
    )
    assert names
    assert all(map(pkgutil.resolve_name, names))


@pytest.mark.parametrize("name", ["ensemble", "breaks"])
def test_every_summary_is_described(name):
    described = re.findall(
        r"^\| `(\w+\.csv)`", TEXT[ROOT / "data" / name / "README.md"], re.MULTILINE
    )
    assert sorted(described) == sorted(
        path.name for path in (ROOT / "data" / name).glob("*.csv")
    )


def test_the_readme_has_the_measured_figures():
    members, backtest = ensemble.public().members, published("ensemble/backtest")
    regular, choosing = (
        members[members["gaps"] >= ensemble.MIN_GAPS],
        members.dropna(subset="saving_1h"),
    )
    right = (choosing["pauses"] > choosing["cold_starts"]) == (
        choosing["saving_1h"] > 0
    )
    advice, never = backtest["advice"], backtest["never"]
    for words in (
        (
            f"{1 - regular['f'].max():.0%} to {1 - regular['f'].min():.0%} of their"
            " input bill"
        ),
        f"{members['contributor'].nunique()} people",
        f"{right.sum()} of {len(right)} users",
        f"backtest on {backtest['contributor'].nunique()} users",
        (
            f"{advice.mean():.1%} more than each one's best fixed setting, and"
            f" {advice.max():.1%} at worst"
        ),
        f"cost {never.mean():.1%}, and {never.max():.1%} at worst",
        f"user {regular['cost of expiry'].median():.0%} of the input bill",
        f"prompt cost {regular['cost of changed prefix'].median():.0%}",
    ):
        assert words in " ".join(TEXT[ROOT / "README.md"].split())
