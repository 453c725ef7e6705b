"""Whose requests they are: people stay apart, and a name can be withdrawn."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

from cachegap import load
from cachegap.table.pseudonyms import pseudonym


def add_session(home, number):
    """A Claude Code session of two requests, on day `number`."""
    lines = [
        {
            "type": "assistant",
            "uuid": f"a{number}-{turn}",
            "sessionId": f"s{number}",
            "timestamp": f"2026-07-{number:02}T10:0{turn}:00Z",
            "message": {
                "id": f"msg_{number}_{turn}",
                "model": "claude-sonnet-4-6",
                "stop_reason": "end_turn",
                "usage": {"input_tokens": 100 + turn, "output_tokens": 5},
            },
        }
        for turn in range(2)
    ]
    path = home / f".claude/projects/p/s{number}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


@pytest.fixture
def home(tmp_path):
    def with_sessions(name, *numbers):
        shutil.rmtree(tmp_path / name / ".claude", ignore_errors=True)
        for number in numbers:
            add_session(tmp_path / name, number)
        return tmp_path / name

    return with_sessions


@pytest.fixture
def team(tmp_path):
    return tmp_path / "team.parquet"


@pytest.fixture
def collect(cli, team):
    def run(*arguments, into=team, status=0):
        result = cli("collect", *arguments, "-o", into)
        assert result.exit_code == status, result.stderr
        return result

    return run


def people(*paths):
    return load(*paths).requests["contributor"].value_counts().to_dict()


def sizes(*paths):
    return sorted(people(*paths).values())


def contents(path):
    return f"{pd.read_parquet(path).to_csv()} {pq.read_metadata(path).metadata}"


@pytest.mark.parametrize("name", [(), ("--name", "Ann")])
@pytest.mark.parametrize("is_own", [True, False])
def test_a_daily_collect_goes_on_after_all_logs_expired(
    collect, home, team, monkeypatch, name, is_own
):
    ann = home("ann", 1, 2)
    if is_own:
        monkeypatch.setattr(Path, "home", lambda: ann)
    collect(ann, *name)
    for sessions in ([2, 3], [9]):
        collect(home("ann", *sessions) / (".claude" if is_own else ""))
    assert sizes(team) == [8]
    assert sizes(team, home("ann", 9, 10)) == [10]


@pytest.mark.parametrize("name", [(), ("--name", "Ann")])
@pytest.mark.parametrize("copied", [(), (1,)])
def test_another_home_is_asked_about(collect, home, team, name, copied):
    collect(home("ann", 1, 2, 3), *name)
    bo = home("bo", *copied, 7)
    pasted = collect(bo, status=2).stderr.split()
    collect(bo, *pasted[-2:])
    collect(home("bo", 8))
    collect(home("ann", 9))
    assert sum(sizes(team)) == 12
    assert sizes(team) in ([4, 8], [6, 6] if copied else None)


def test_the_question_also_says_how_to_go_on_as_the_same_person(collect, home, team):
    collect(home("old", 1), "--name", "Ann")
    words = collect(home("new", 2), status=2).stderr.split()
    person = words[words.index("--contributor") + 1].rstrip(".")
    collect(home("new", 2), "--contributor", person)
    assert people(team) == {"Ann": 4}


def test_a_copied_session_merges_nobody(collect, home, team):
    ann, bo = home("ann", 1, 2), home("bo", 1, 2, 3)
    assert len(people(home("ann", 1, 4), bo)) == 2
    collect(ann, "--name", "Ann")
    collect(bo, "--name", "Bo")
    assert people(team).keys() == {"Ann", "Bo"}


def test_homes_of_one_name_in_two_teams_are_two_people(collect, home, tmp_path):
    one, two = tmp_path / "one.parquet", tmp_path / "two.parquet"
    collect(home("a/ubuntu", 1), home("a/ann", 2), into=one)
    collect(home("b/ubuntu", 3), home("b/bo", 4), into=two)
    assert sizes(one, two) == [2, 2, 2, 2]
    collect(home("a/ubuntu", 1, 5), home("a/ann", 2, 6), into=one)
    assert sizes(one) == [4, 4]


def test_a_hash_replaces_a_name_even_on_expired_logs(collect, home, team):
    collect(home("ann", 1, 2), "--name", "Ann")
    collect(home("ann", 2), "--contributor", "me")
    assert "Ann" not in contents(team)
    collect(team, "--contributor", "me")
    assert people(team) == {pseudonym("me"): 4}


@pytest.mark.parametrize("how", ["--withdraw", "--contributor"])
def test_a_withdrawn_name_stays_withdrawn(collect, home, team, tmp_path, how):
    ann, bo = tmp_path / "ann.parquet", tmp_path / "bo.parquet"
    collect(home("ann", 1), "--name", "Ann", into=ann)
    collect(home("bo", 2), "--name", "Bo", into=bo)
    collect(ann, bo)
    assert people(team) == {"Ann": 2, "Bo": 2}
    assert contents(team).count("Ann") == 1

    collect(*([how, "Ann"] if how == "--withdraw" else [ann, how, "me"]))
    collect(home("ann", 3), into=ann)
    collect(ann, bo)
    assert "Ann" not in contents(team)
    assert pseudonym("Ann") not in contents(team)
    assert (sizes(team), people(team)["Bo"]) == ([2, 4], 2)

    collect("--withdraw", "Cy", status=2)
    collect(ann, "--name", "Ann")
    assert people(team) == {"Ann": 4, "Bo": 2}


def test_one_name_joins_two_machines(collect, home, team, tmp_path):
    laptop, desktop = tmp_path / "laptop.parquet", tmp_path / "desktop.parquet"
    collect(home("laptop", 1), into=laptop)
    collect(home("desktop", 2), into=desktop)
    assert sizes(laptop, desktop) == [2, 2]
    collect(laptop, desktop, "--contributor", "ann")
    collect(home("laptop", 3), into=laptop)
    collect(laptop, desktop)
    assert sizes(team) == [6]
    collect("--withdraw", "ann")
    collect(laptop, desktop)
    assert sizes(team) == [6]


def test_a_new_name_for_one_home_leaves_the_others_alone(collect, home, team):
    first, second = home("first", 1, 2), home("second", 3)
    collect(first, "--name", "Ann")
    collect(second, "--name", "Ann")
    collect(second, "--name", "Bo")
    assert people(team) == {"Ann": 4, "Bo": 2}
