"""The manual's examples run, and what it says of the commands and the data is so."""

import json
import pkgutil
import re
import shlex
from pathlib import Path

import pytest

import sample_logs
from cachegap import synthetic
from cachegap.cli import app
from cachegap.resources import ROOT

MANUAL = sorted((ROOT / "book" / "manual").glob("*.md"))
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    *MANUAL,
    *sorted((ROOT / "data").rglob("README.md")),
]
TEXT = {page: page.read_text(encoding="utf-8") for page in PAGES}
COMMANDS, TABLES, FITTING = (
    TEXT[ROOT / "book" / "manual" / f"{name}.md"]
    for name in ("commands", "tables", "fitting")
)
# The examples of bodies.md need the providers' SDKs, and have a test of their own.
WITH_EXAMPLES = [
    page
    for page in MANUAL
    if re.search("```(sh|python)", TEXT[page]) and page.stem != "bodies"
]
SAVED_FILE = re.compile(r"^cat > (\S+) <<'?EOF'?\n(.*?)^EOF$", re.DOTALL | re.MULTILINE)
CALL = re.compile(r"^cachegap (.*)", re.MULTILINE)


def blocks(text, language):
    return re.findall(rf"```(?:{language})\n(.*?)```", text, re.DOTALL)


def section(title):
    """Of commands.md, up to the next heading."""
    return COMMANDS.partition(f"# {title}\n")[2].partition("\n#")[0]


def keys(value):
    """Of a JSON document, at any depth."""
    if isinstance(value, dict):
        return set(value) | keys(list(value.values()))
    return set().union(*map(keys, value)) if isinstance(value, list) else set()


def claude_code_lines(request):
    """The prompt and the reply that Claude Code would log for a synthetic request."""
    logged = {"sessionId": request.session, "timestamp": request.time.isoformat()}
    usage = {
        "input_tokens": request.uncached,
        "cache_read_input_tokens": request.read,
        "cache_creation_input_tokens": request.write_5m,
    }
    reply = sample_logs.claude_reply(request.Index, usage, **logged)
    reply["message"]["model"] = request.model
    return [sample_logs.claude_user(request.Index, **logged), reply]


@pytest.fixture(scope="module")
def agent_log():
    requests = synthetic.month().requests.query("chain == 'main' and session_no < 12")
    lines = map(claude_code_lines, requests.itertuples())
    return [line for pair in lines for line in pair]


@pytest.fixture
def reader(tmp_path, monkeypatch, agent_log):
    """Someone in an empty folder, who has nothing but their agent's logs."""
    home, folder = tmp_path / "home", tmp_path / "folder"
    sample_logs.save(home / ".claude" / "projects" / "shop" / "log.jsonl", agent_log)
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("USERPROFILE", str(home))


def paste(script, cli):
    """Saves a shell example's files, and runs its calls of cachegap."""
    for name, content in SAVED_FILE.findall(script):
        Path(name).write_text(content, encoding="utf-8")
    for call in CALL.findall(script):
        command, *arguments = shlex.split(call.replace("~", Path.home().as_posix()))
        if command == "book":
            # Only its arguments are checked. The book's own tests build it.
            app.commands[command].make_context(command, arguments)
            continue
        result = cli(command, *arguments)
        assert (result.exit_code, bool(result.stdout)) == (0, True), result.output


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.stem)
def test_examples_run_as_pasted(reader, cli, page):
    for language, code in re.findall(
        r"```(sh|python)\n(.*?)```", TEXT[page], re.DOTALL
    ):
        if language == "sh":
            paste(code, cli)
        else:
            exec(code, {"__name__": "__main__"})


def test_the_price_file_example_changes_the_bill(reader, cli):
    paste(*blocks(section("Prices"), "sh"), cli)
    listed, own = (
        json.loads(cli("bill", "--json", *more).stdout)["cost"]
        for more in ([], ["--prices", "prices.csv"])
    )
    assert 0 < own < listed


@pytest.mark.parametrize(
    ("command", "title"),
    [
        ("advise", "The advice as JSON"),
        ("bill", "The bill as JSON"),
        ("plan", "A layout as JSON"),
        ("fit", "A fit as JSON"),
        ("collect", "JSON"),
    ],
)
def test_every_json_key_is_described(reader, cli, command, title):
    call = CALL.search(section(f"`cachegap {command}`"))[1]
    printed = keys(json.loads(cli(*shlex.split(call), "--json").stdout))
    assert printed <= set(re.findall(r"`(\w+)`", section("JSON") + section(title)))
    first_cells = "".join(re.findall(r"^\|[^|]*", section(title), re.MULTILINE))
    assert set(re.findall(r"`(\w+)`", first_cells)) <= printed


def test_the_options_described_are_those_offered():
    offered = {
        name
        for command in app.commands.values()
        for option in command.params
        for name in option.opts + option.secondary_opts
        if name.startswith("--")
    }
    described = re.findall(r"(?<=[ `])--[a-z-]+", COMMANDS + TABLES + FITTING)
    assert set(described) - {"--help"} == offered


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
