"""Which files in the output folder a build may replace."""

import pytest

from cachegap.book import publish
from cachegap.errors import InputError


def test_a_plain_build_claims_what_it_wrote_and_nothing_else(tmp_path):
    (tmp_path / "CNAME").write_text("example.org")
    before = publish.change_times(tmp_path)
    (tmp_path / "index.html").write_text("a page")
    with pytest.raises(InputError):
        publish.check(tmp_path)
    publish.claim(tmp_path, before)
    publish.check(tmp_path)
    assert publish.written(tmp_path) == {"index.html"}
