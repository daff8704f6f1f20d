import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from sparsebox.cli import main

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of public test files, which holds `data/` and `formats/`."""
    folder = os.environ.get("SPARSEBOX_TEST_DATA")
    if not folder or not Path(folder, "formats").is_dir():
        pytest.skip("SPARSEBOX_TEST_DATA does not name the folder of public test files")
    return Path(folder).resolve()


@dataclass
class Result:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, caplog):
    """Run a command in this process. `err` holds its messages too."""

    def run(*arguments):
        caplog.clear()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return Result(stop.value.code, printed.out, "\n".join([*caplog.messages, printed.err]))

    return run


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """A few generated scenes with their image files, fully labelled, in three splits."""
    from sparsebox.experiments.scenes import generate

    return generate(tmp_path_factory.mktemp("scenes") / "images", {"train": 11, "val": 3, "test": 4})


@pytest.fixture(scope="session")
def run(scenes, tmp_path_factory):
    """The folder of a finished run of a few steps on `scenes`."""
    from sparsebox import train
    from tests.toy import TINY

    return train(scenes, tmp_path_factory.mktemp("runs") / "toy", **TINY | {"validations": 1})


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)
