import numpy as np
import pytest
from PIL import Image

from sparsebox import InputError, aiou, figure, predict, sparsify, write_detections
from sparsebox.data.detections import ScoredBoxes
from sparsebox.evaluation.found import named
from sparsebox.experiments import figures, ignored_proposals
from sparsebox.formats.convert import save
from sparsebox.reports import plots


def detections_file(dataset, boxes, file, score=0.9):
    write_detections(named(ScoredBoxes(boxes.image, boxes.label, boxes.xyxy, [score] * len(boxes)), dataset), file)
    return file


def recorded(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args, **kwargs: calls.append((args, kwargs)) or function(*args, **kwargs))
    return calls


def test_figure_2_shows_the_proposals_inside_subjects(scenes, run, tmp_path, monkeypatch):
    calls, sparse = recorded(monkeypatch, ignored_proposals, "draw_boxes"), sparsify(scenes, 1, classes="wheel")
    (file,) = figure(2, sparse, run, out=tmp_path / "out", parts={"car": ["wheel"]}, count=1)
    (_, boxes, labels, _), (_, sampled), (_, ignoring) = (args for args, _ in calls)
    assert len(ignoring) and np.array_equal(ignoring, sampled[(aiou(sampled, boxes[labels == 0]) > 0.8).any(1)])
    assert Image.open(file).width > 3 * 480
    with pytest.raises(InputError, match="ignores nothing"):
        figure("ignored", sparse, run, out=tmp_path / "other")


def test_figure_3_draws_labels_red_and_pseudo_labels_green(scenes, tmp_path):
    sparse = sparsify(scenes, 1, classes="wheel").split("train")
    pseudo = detections_file(sparse, sparse.withheld, tmp_path / "pseudo.json")
    files = figure("pseudo-labels", sparse, pseudo, out=tmp_path / "out", count=2)
    pixels = np.asarray(Image.open(files[0])).astype(int)
    assert len(files) == 2 and all((np.abs(pixels - c).max(2) < 20).sum() > 300 for c in (figures._RED, figures._GREEN))


def test_figure_4_has_a_line_for_each_model_and_a_panel_for_the_parts(scenes, tmp_path, monkeypatch):
    test, calls = scenes.split("test"), recorded(monkeypatch, plots, "plot_sweeps")
    files = [
        detections_file(test, test.boxes, tmp_path / f"{name}.json", s) for name, s in [("$low$", 0.3), ("_高", 0.8)]
    ]
    (file,) = figure(4, scenes, files, out=tmp_path / "out", parts={"car": ["wheel"]})
    panels = calls[0][0][0]
    assert list(panels) == ["All classes", "wheel"] and Image.open(file).width == 1300
    assert {name: sweep[10]["map"] for name, sweep in panels["wheel"].items()} == pytest.approx({"$low$": 0, "_高": 1})


def test_figure_5_takes_runs_and_files_alike(scenes, run, tmp_path, cli, monkeypatch):
    save(scenes, tmp_path / "data")
    predict(run, scenes, tmp_path / "found.json", split="test")
    calls = recorded(monkeypatch, figures, "draw_boxes")
    command = ["figure", "models", tmp_path / "data", run, tmp_path / "found.json", "--out", tmp_path / "out"]
    result = cli(*command, "--min-score", 0.002, "--ids", "test-002")
    assert result.code == 0 and result.out.strip().endswith("test-002.jpg")
    (_, from_run, *_), (_, from_file, *_) = (args for args, _ in calls)
    assert len(from_run) and np.allclose(from_run[:3], from_file[:3], atol=1.5)
    assert cli(*command).code == 2
