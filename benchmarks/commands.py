"""Every command beside its Python function: `python benchmarks/commands.py [--json] [--only TEXT] [--images 50,10000]`.

The data is the demo's scenes as a YOLO folder, and the network is the demo's, so that all but the network shows. A
command's time includes starting Python. A function's is that of a warm process.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import chdir
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import sparsebox as sb
from sparsebox.console import quiet
from sparsebox.experiments.demo import SETTINGS
from sparsebox.experiments.scenes import generate
from sparsebox.tools.fetching.catalogue import CATALOGUE

RECIPE = SETTINGS | {"steps": 20, "validations": 1}


def cases(mirror):
    """Each command's arguments, and the same as a call. All write to `out`."""
    return {
        "--help": lambda: None,
        "inspect data": lambda: sb.inspect("data"),
        "show data --out out": lambda: sb.show("data", out="out"),
        "convert data --to coco --out out": lambda: sb.convert("data", "coco", "out"),
        "merge data sparse --out out": lambda: sb.merge("data", "sparse", out="out"),
        "split data --out out": lambda: sb.split("data", out="out"),
        "sparsify data --alpha 0.5 --out out": lambda: sb.sparsify("data", 0.5, out="out"),
        "parts data": lambda: sb.parts("data").pairs,
        f"fetch openimages --split val --mirror {mirror} --out out": lambda: sb.fetch(
            "openimages", split="val", mirror=mirror, out="out"
        ),
        "train data --settings recipe.yaml --out out": lambda: sb.train("data", "out", **RECIPE),
        "compare grid.yaml --out out": lambda: sb.compare("grid.yaml", "out"),
        "predict run data/images --out out.json": lambda: sb.predict("run", "data/images", "out.json"),
        "evaluate data all.json --split all": lambda: sb.evaluate("data", "all.json", split="all").table(),
        "ensemble all.json all.json --out out.json": lambda: sb.ensemble(["all.json"] * 2, "out.json"),
        "report data all.json --split all --out out.html": lambda: sb.report(
            "data", "all.json", split="all", out="out.html"
        ),
        "missing train.json sparse --out out.json": lambda: sb.missing("train.json", "sparse", "out.json"),
        "apply sparse decisions.json --out out": lambda: sb.apply("sparse", "decisions.json", out="out"),
        "figure models data run --out out": lambda: sb.figure("models", "data", "run", out="out"),
        "export run --out out.onnx": lambda: sb.export("run", "out.onnx"),
    }


def prepare(images, run):
    """Write the inputs into the current folder."""
    scenes = generate(Path("scenes"), {"train": images * 8 // 10, "val": images // 10, "test": images // 10})
    sb.convert(scenes, "yolo", "data", copy_images=True)
    sb.sparsify("data", 0.5, out="sparse")
    if not run.exists():
        sb.train(scenes, run, **RECIPE | {"steps": 150})
    Path("run").symlink_to(run)
    sb.predict(run, "data", "all.json")
    sb.predict(run, "sparse", "train.json", split="train")
    sb.missing("train.json", "sparse", "missing.json", count=0, min_score=0.01)
    decisions = [record | {"decision": "accept"} for record in json.loads(Path("missing.json").read_text())[:500]]
    Path("decisions.json").write_text(json.dumps({"format_version": 1, "decisions": decisions}))
    Path("recipe.yaml").write_text(json.dumps(RECIPE))
    grid = {"data": "data", "alphas": [0.5], "methods": ["baseline"], "settings": RECIPE}
    Path("grid.yaml").write_text(json.dumps(grid))
    sb.convert(scenes, "openimages", "boxes")
    Path("mirror").mkdir()
    for file in CATALOGUE["openimages"].files:
        shutil.copy(next(Path("boxes").glob("train*bbox.csv")), Path("mirror", file.name))


def timed(job):
    for path in [*Path().glob("out*"), *Path().glob("cache")]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


class Mirror(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def measure(images, run, only):
    prepare(images, run)
    os.environ["SPARSEBOX_CACHE"] = str(Path("cache").resolve())
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Mirror, directory=Path("mirror").resolve())) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for line, call in cases(f"http://127.0.0.1:{server.server_port}").items():
            if any(word in line.split()[0] for word in only.split(",")):
                words = [sys.executable, "-m", "sparsebox", *shlex.split(line)]
                command = timed(partial(subprocess.run, words, check=True, capture_output=True))
                function = timed(call)
                function = timed(call) if function < 5 else function
                yield {"case": line.split()[0], "images": images, "command": command, "function": function}
        server.shutdown()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--only", default="", help="only these commands, as a,b")
    parser.add_argument("--images", default="50,10000")
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as name, quiet():
        for images in options.images.split(","):
            Path(name, images).mkdir()
            with chdir(Path(name, images)):
                for row in measure(int(images), Path(name, "run"), options.only):
                    rows.append(row)
                    words = "{case}, {images:,} images: command {command:.2f} s, function {function:.2f} s"
                    print(words.format(**row), file=sys.stderr if options.json else sys.stdout, flush=True)
    if options.json:
        print(json.dumps(rows, indent=2))


if __name__ == "__main__":
    main()
