import os
import subprocess
import sys
import zipfile
from pathlib import Path

from sparsebox.formats.convert import save
from tests.toy import TINY

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_every_file_and_runs_outside_the_checkout(scenes, tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    files = (path for path in (ROOT / "src").rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    assert not [path for path in files if not (tmp_path / "site" / path.relative_to(ROOT / "src")).exists()]

    save(scenes, tmp_path / "data")
    (tmp_path / "parts.yaml").write_text("car: [wheel]")
    (tmp_path / "tiny.yaml").write_text(repr(TINY))
    code = """
import pathlib, sparsebox
from sparsebox.cli import main
assert pathlib.Path(sparsebox.__file__).parents[1].name == "site"
for command in ["sparsify data --split train --alpha 0.9 --classes wheel --out sparse",
                "train sparse --method part-aware --parts parts.yaml --settings tiny.yaml --out runs/parts",
                "predict runs/parts data --split test --out found.json",
                "evaluate data found.json --split test --protocol voc"]:
    try:
        main(command.split())
    except SystemExit as stop:
        assert stop.code == 0, command
"""
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0 and "wheel" in result.stdout, result.stderr
