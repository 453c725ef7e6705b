import gc
import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from cachegap.cli import app

SHARED = Path(__file__).resolve().parents[2] / "shared"
AGENT_VARIABLES = (
    "CLAUDE_",
    "CODEX_",
    "COPILOT_",
    "GEMINI_",
    "OPENCODE_",
    "PI_",
    "XDG_",
    "CACHEGAP_DATA",
    "CACHEGAP_NO_CACHE",
)

# Tests run in parallel, and BLAS threads would only compete with them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=50, database=None
)
settings.load_profile("seeded")


def pytest_collection_finish():
    # Otherwise every full collection of garbage walks all the imported libraries.
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def scratch_home(tmp_path_factory):
    """No test may find the logs of whoever runs it."""
    with pytest.MonkeyPatch.context() as patch:
        home = tmp_path_factory.mktemp("home")
        for name in [name for name in os.environ if name.startswith(AGENT_VARIABLES)]:
            patch.delenv(name)
        patch.setenv("HOME", str(home))
        patch.setenv("USERPROFILE", str(home))
        patch.setenv("WIN_PD_OVERRIDE_LOCAL_APPDATA", str(home))
        yield home


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the reference data in ../shared is absent")
    return SHARED


@pytest.fixture(scope="session")
def cli():
    """Runs a command in this process."""
    return lambda *arguments: CliRunner().invoke(
        app, list(map(str, arguments)), catch_exceptions=False
    )
