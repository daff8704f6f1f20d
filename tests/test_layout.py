import subprocess
import sys

import pytest

import sparsebox
from sparsebox.formats.convert import save
from tests.toy import TINY


def run_without(modules, code, folder):
    """Run code in a new interpreter where importing these modules fails."""
    blocked = f"import sys; sys.modules.update(dict.fromkeys({modules!r}))\n"
    result = subprocess.run([sys.executable, "-c", blocked + code], cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_every_command_has_a_function_of_its_name(cli):
    commands = [
        line.split()[0]
        for line in cli("--help").out.partition("Commands:")[2].partition("\n\n")[0].splitlines()
        if line[2:3].strip()
    ]
    assert commands[:6] == ["demo", "inspect", "show", "train", "predict", "evaluate"] and "sparsify" in commands
    for name in {*commands, *sparsebox.__all__}:
        assert getattr(sparsebox, name).__name__ == name


def test_no_commands_summary_is_cut_off_in_a_narrow_terminal(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert "..." not in cli("--help").out.partition("Commands:")[2]


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"]])
def test_help_imports_no_heavy_library(tmp_path, arguments):
    run_without(["torch", "numpy", "pyarrow"], f"from sparsebox.cli import main; main({arguments})", tmp_path)


def test_commands_without_a_model_do_not_import_torch(scenes, tmp_path):
    save(scenes, tmp_path / "data")
    (tmp_path / "found.json").write_text("[]")
    code = """
from sparsebox.cli import main
for command in ["inspect data", "sparsify data --alpha 0.5 --out a", "convert data --to coco --out b",
                "merge a b --out c", "split data --val 2 --split test --out d", "show data --out e",
                "parts data", "report data found.json --split test", "missing found.json data --out missing.json",
                "evaluate data found.json --split test"]:
    try:
        main(command.split())
    except SystemExit as stop:
        assert stop.code == 0, command
"""
    run_without(["torch"], code, tmp_path)


def test_training_needs_none_of_the_libraries_that_a_bare_gpu_image_lacks(scenes, tmp_path):
    save(scenes, tmp_path / "data")
    code = f"import sparsebox; sparsebox.train('data', 'run', **{TINY | {'validations': 1}})"
    run_without(["msgspec", "anyascii"], code, tmp_path)
