"""What happens to a run when its process, its images or its memory fail."""

import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
import yaml
from safetensors.torch import load_file

from sparsebox import InputError, TrainingError, convert, sparsify, train
from sparsebox.formats.convert import save
from sparsebox.models import FasterRCNN
from sparsebox.training import DetectionDataset, DetectionLoader
from sparsebox.training.learner import Learner, build_detector
from sparsebox.training.optimizers import build_optimizer
from sparsebox.training.settings import resolve
from sparsebox.training.storage import Run
from tests.toy import TINY
from tests.training.hooks import before_step, crash

# Forks a run for each moment in turn, and kills it there. Each resumes what the one before left.
KILLER = """
import os, pathlib, signal, sys, torch, sparsebox
from sparsebox.training.learner import Learner
from sparsebox.training.train import train

def die_in(owner, name, call, before=lambda *_: None):
    function, calls = getattr(owner, name), []
    def wrapped(*arguments, **options):
        calls.append(1)
        if len(calls) == call:
            before(*arguments)
            os.kill(os.getpid(), signal.SIGKILL)
        return function(*arguments, **options)
    setattr(owner, name, wrapped)

def half(path, content):
    with path.open("wb") as file:
        file.write(content[: len(content) // 2])

torch.set_num_threads(1)
torch.optim.SGD([torch.zeros(1)])  # imports what every run would
for out, moment in [
    ("whole", None),
    ("broken", (pathlib.Path, "write_text", 2)),  # while the folder is made
    ("broken", (Learner, "step", 1)),  # before the first checkpoint
    ("broken", (Learner, "step", 3)),  # in the middle of an epoch
    ("broken", (pathlib.Path, "write_bytes", 2, half)),  # in the middle of a checkpoint
    ("broken", (os, "fsync", 2)),  # with a checkpoint written, but not in its place
    ("broken", (sparsebox.inference.model_file, "save", 1)),  # while the model is written
    ("broken", None),
]:
    if not (child := os.fork()):
        moment and die_in(*moment)
        train("data", out, settings="tiny.yaml", resume=True)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_run_that_is_killed_again_and_again_ends_with_the_same_weights(scenes, tmp_path):
    save(scenes, tmp_path / "data")
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(TINY | {"steps": 8, "checkpoint_minutes": 0}))
    result = subprocess.run([sys.executable, "-u", "-c", KILLER], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout.split() == ["0", *[str(-signal.SIGKILL)] * 6, "0"], result.stderr
    whole, broken = (tmp_path / name for name in ("whole", "broken"))
    torch.testing.assert_close(*(load_file(run / "model.safetensors") for run in (whole, broken)), atol=0, rtol=0)
    assert (whole / "log.jsonl").read_text() == (broken / "log.jsonl").read_text()
    assert not list(broken.glob(".partial*"))


@pytest.fixture
def own(scenes, tmp_path):
    """The scenes, with image files that a test may damage."""
    shutil.copytree(scenes.sources[0].root, tmp_path / "images")
    return replace(scenes, sources=(replace(scenes.sources[0], root=tmp_path / "images"),))


def truncate(path):
    path.write_bytes(path.read_bytes()[:2000])


def test_an_unreadable_image_is_named_skipped_and_counted(own, tmp_path, caplog):
    truncate(own.path(3))
    run = train(own, tmp_path / "run", **TINY | {"steps": 11, "batch_size": 11})
    assert caplog.text.count("train-003.jpg") == 1 and "skipped an unreadable image 11 times" in caplog.text
    entries = [json.loads(line) for line in (run / "log.jsonl").read_text().splitlines()]
    assert "train-003.jpg" in entries[0]["unreadable"] and entries[1]["terms"] == 10 * 16 * 5


def test_the_stand_in_for_an_unreadable_image_teaches_nothing(own):
    truncate(own.path(0))
    settings = resolve(None, TINY | {"batch_size": 1})
    (batch,) = DetectionLoader(DetectionDataset(own.select([0])), 1, short_edge=(48, 64), skip_unreadable=True)
    losses, counts = Learner(build_detector(settings, own.classes), settings, {}, None).step(batch, 0, 1)
    assert [loss.item() for loss in losses.values()] == [0] * 4 and counts["all"] == 0


def test_too_many_unreadable_images_stop_the_run_which_resumes_once_they_are_repaired(own, scenes, tmp_path):
    for image in (1, 2):
        truncate(own.path(image))
    with pytest.raises(InputError, match=r"2 of 11 training images cannot be read.*train-00[12].*--resume"):
        train(own, tmp_path / "run", **TINY | {"steps": 12})
    assert (tmp_path / "run/checkpoint.pt").exists()
    assert (train(scenes, tmp_path / "run", resume=True) / "model.safetensors").exists()


@pytest.mark.parametrize("place", ["GPU", "machine"])
def test_running_out_of_memory_names_the_setting_that_helps(scenes, tmp_path, monkeypatch, place):
    forward = FasterRCNN.forward

    def small_card(self, images, *rest):
        if len(images) > 1 and place == "GPU":
            raise torch.OutOfMemoryError("CUDA out of memory")
        torch.empty(2**50 * (len(images) - 1))
        return forward(self, images, *rest)

    monkeypatch.setattr(FasterRCNN, "forward", small_card)
    with pytest.raises(TrainingError, match=f"The {place} is out of memory. Continue with --set accumulate=2"):
        train(scenes, tmp_path / "run", **TINY)
    assert (train(scenes, tmp_path / "run", resume=True, accumulate=2) / "model.safetensors").exists()


def test_a_full_disk_is_a_plain_error_and_leaves_the_last_checkpoint_whole(scenes, tmp_path, monkeypatch):
    resource = pytest.importorskip("resource")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    before_step(monkeypatch, 2, lambda _: resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, usual[1])))
    try:
        with pytest.raises(OSError, match="File too large"):
            train(scenes, tmp_path / "run", checkpoint_minutes=0, **TINY)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert Run(tmp_path / "run").restore()["journal"]["step"] == 2
    assert not list((tmp_path / "run").glob(".partial*"))


@pytest.mark.parametrize("fault", ["emptied", "removed", "relabelled"])
def test_a_yolo_run_resumes_after_an_image_is_lost_but_not_with_other_labels(scenes, tmp_path, monkeypatch, fault):
    convert(scenes, "yolo", tmp_path / "data", copy_images=True)
    before_step(monkeypatch, 2, crash)
    with pytest.raises(SystemError):
        train(tmp_path / "data", tmp_path / "run", checkpoint_minutes=0, **TINY | {"steps": 12})
    image = next((tmp_path / "data").rglob("train-004.jpg"))
    image.unlink() if fault == "removed" else image.write_bytes(b"")
    if fault == "relabelled":
        next((tmp_path / "data").rglob("train-005.txt")).write_text("")
        with pytest.raises(InputError):
            train(tmp_path / "data", tmp_path / "run", resume=True)
        return
    run = train(tmp_path / "data", tmp_path / "run", resume=True)
    assert "train-004.jpg" in (run / "log.jsonl").read_text() and not Run(run).labels.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="needs to know who sent a signal")
def test_sigterm_to_the_whole_job_saves_although_the_loader_workers_get_it_too(scenes, tmp_path):
    save(scenes, tmp_path / "data")
    code = f"""
import os, signal, sparsebox
from sparsebox.training.learner import Learner
step = Learner.step
Learner.step = lambda self, batch, at, steps: (at == 2 and os.killpg(0, signal.SIGTERM)) or step(self, batch, at, steps)
sparsebox.train("data", "run", **{TINY | {"steps": 30, "workers": 1}})
"""
    command = [sys.executable, "-c", code]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, start_new_session=True, timeout=200)
    assert "Stopped after step 3" in result.stderr and "worker" not in result.stderr
    assert Run(tmp_path / "run").restore()["journal"]["step"] == 3


def test_a_signal_in_the_last_step_of_a_teacher_stops_the_whole_run(scenes, tmp_path, monkeypatch):
    before_step(monkeypatch, 3, lambda _: os.kill(os.getpid(), signal.SIGTERM))
    with pytest.raises(KeyboardInterrupt):
        train(sparsify(scenes, 0.5), tmp_path / "run", method="pseudo-label", pseudo_threshold=0.5, **TINY)
    assert [path.parent.name for path in tmp_path.rglob("model.safetensors")] == ["teacher"]


def test_sgd_survives_an_overflow_in_its_first_step():
    weight, scaler = torch.nn.Parameter(torch.ones(4096)), torch.GradScaler("cpu")
    torch.full((4096,), 1e30)  # leaves such numbers in free memory
    optimizer = build_optimizer(
        torch.nn.ParameterList([weight]),
        {},
        resolve(None, {"preset": "paper-coco", "weight_decay": 0}),
    )
    for factor in (torch.inf, 0):
        optimizer.zero_grad()
        scaler.scale((weight * factor).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
    assert weight.eq(1).all()
