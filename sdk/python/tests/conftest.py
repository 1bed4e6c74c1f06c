import os
import signal

import pytest
from postgres import Postgres
from support import Upstream

# A shell starts its background jobs with Ctrl-C ignored, and their children inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def own_folder_and_no_keys(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.endswith("_API_KEY") or name == "RUNSTREAM_MODEL":
            monkeypatch.delenv(name)


@pytest.fixture
def upstream():
    with Upstream() as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    cluster = Postgres()
    yield cluster
    cluster.stop()


@pytest.fixture
def database(postgres):
    """The URL of an empty one. With a short lease, a dead worker is soon known to be dead."""
    return postgres.new_database() + "&lease=3"
