import sys
from collections import namedtuple
from pathlib import Path

import pytest

from cdfss.cli import main

Outcome = namedtuple("Outcome", "code out err")
SHARED = Path(__file__).parents[2] / "shared" / "data"


def shared(name):
    if not (SHARED / name).is_dir():
        pytest.skip(f"needs ../shared/data/{name}, which is not part of the repository")
    return SHARED / name


@pytest.fixture(scope="session")
def samples():
    return shared("samples")


@pytest.fixture(scope="session")
def oracle():
    return shared("oracle")


@pytest.fixture(scope="session")
def splits():
    return shared("splits")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Tests neither read nor fill the user's cache and data folders."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CDFSS_CACHE", str(tmp_path_factory.mktemp("cache")))
        lists = SHARED / "splits"  # with a folder named, no split list is downloaded
        patch.setenv("CDFSS_SPLITS", str(lists if lists.is_dir() else tmp_path_factory.mktemp("splits")))
        patch.delenv("CDFSS_DATA", raising=False)
        yield


@pytest.fixture
def bench(monkeypatch, capsys):
    """The command line, in this process. A traceback fails the test."""

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["bench", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return Outcome(stopped.value.code or 0, *capsys.readouterr())

    return call
