"""Starting from a run, and choosing classes."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from sparsebox import InputError, evaluate, load, load_model, merge, train
from sparsebox.data import Classes, State
from sparsebox.data.relabel import only, relabelled
from sparsebox.experiments.scenes import generate
from sparsebox.formats.convert import save
from sparsebox.inference.model_file import read_about, write_model
from sparsebox.sampling.loss import distillation_loss
from sparsebox.training import DetectionDataset, DetectionLoader
from sparsebox.training.classes import restricted, with_chosen_classes
from sparsebox.training.learner import Learner, build_detector
from sparsebox.training.methods import remembered_classes
from sparsebox.training.settings import resolve
from sparsebox.training.storage import Run
from sparsebox.training.teachers.replay import with_earlier_images
from tests.toy import TINY

SHORT = {name: TINY[name] for name in ("batch_size", "steps", "precision", "device", "rois", "train_proposals")}


@pytest.fixture(scope="module")
def tyres(scenes):
    """The same scenes, in which only the wheels are boxed, under a name that the old model lacks."""
    return replace(only(scenes, scenes.classes.mask("wheel")), classes=Classes(("tyre",), (0,)))


def test_weights_are_carried_over_by_name(scenes, run):
    old, names = load_model(run), ["tyre", *reversed(scenes.classes.names[1:])]
    new = build_detector(resolve(None, {"from_run": run}), Classes.named(names))
    for name in names[1:]:
        for key in ("weight", "bias"):
            ours, theirs = (getattr(detector.head.logits, key) for detector in (new, old.detector))
            assert ours[names.index(name)].equal(theirs[old.class_names.index(name)])
    assert new.head.logits.bias[0].sigmoid().item() == pytest.approx(0.01)
    before = old.detector.state_dict()
    assert all(tensor.equal(before[key]) for key, tensor in new.state_dict().items() if "logits" not in key)


def test_a_class_is_added_and_the_old_ones_are_unknown_not_absent(tyres, scenes, run, tmp_path, cli):
    save(tyres, tmp_path / "tyres")
    before = (run / "model.safetensors").read_bytes()
    flags = [f"--set={name}={value}" for name, value in SHORT.items()]
    result = cli("train", tmp_path / "tyres", "--from", run, "--out", tmp_path / "new", *flags)
    assert result.code == 0
    assert "New: tyre" in result.err
    assert f"The report is {tmp_path / 'new/report.html'}" in result.err and (tmp_path / "new/report.html").is_file()
    assert "the earlier model teaches them" in result.err
    model = load_model(tmp_path / "new")
    assert model.class_names == (*scenes.classes.names, "tyre")
    assert model.detector.architecture == read_about(run).architecture
    assert (run / "model.safetensors").read_bytes() == before
    joined = with_chosen_classes(tyres, Run(tmp_path / "new").saved_settings())
    assert (joined.states_of(0)[:-1] == State.UNKNOWN).all()


def test_an_old_class_that_only_validation_boxes_is_unknown_in_training(scenes, run):
    trained = np.isin(scenes.boxes.image, scenes.rows("train"))
    data = replace(scenes, boxes=scenes.boxes[~trained | (scenes.boxes.label == 0)]).split("train")
    assert with_chosen_classes(data, resolve(None, {"from_run": run})).gaps().tolist() == [False, *[True] * 4]


def test_old_classes_keep_their_ids_and_thresholds_and_seen_images_do_not_validate(scenes, tyres, tmp_path, caplog):
    old = train(replace(scenes, classes=replace(scenes.classes, ids=(0, 1, 2, 3, 4))), tmp_path / "old", **TINY)
    model = load_model(old)
    write_model(model.detector, {"car": 0.17}, old / "model.safetensors")
    later = replace(scenes, splits={"train": scenes.rows("test"), "val": np.arange(9, 13)})
    new = train(later, tmp_path / "new", from_run=old, **SHORT)
    assert "Left 2 of 4 images out of validation" in caplog.text
    assert load_model(new).thresholds["car"] == 0.17
    assert Run(new).trained_on(scenes).sum() == 11 + 4
    assert with_chosen_classes(tyres, resolve(None, {"from_run": old})).classes.ids == (0, 1, 2, 3, 4, 5)


def test_the_old_classes_keep_their_scores_where_plain_fine_tuning_loses_them(tyres, scenes, run, tmp_path, caplog):
    def drift(method):
        new = train(tyres, tmp_path / method, from_run=run, method=method, **SHORT | {"steps": 30, "validations": 0})
        bins = torch.randn(1, 49 * 8, TINY["channels"], generator=torch.Generator().manual_seed(0))
        after, before = (load_model(folder).detector.head(bins)[0][..., : len(scenes.classes)] for folder in (new, run))
        return (after - before).abs().mean()

    assert drift("auto") < drift("baseline") / 2
    assert "will forget them" in caplog.text


def test_the_distiller_teaches_only_unverified_classes_and_adds_boxes_of_no_class(tyres, run, monkeypatch):
    monkeypatch.setattr("sparsebox.training.teachers.distillation.OBJECT_SCORE", 0)
    settings = resolve(None, {"from_run": run, **SHORT})
    data = with_chosen_classes(tyres, settings)
    known = np.arange(len(data.classes)) < len(data.classes) - 1
    learner = Learner(build_detector(settings, data.classes), settings, {}, None, known)
    batch = next(iter(DetectionLoader(DetectionDataset(data), 2, short_edge=(64, 64), fill=True)))
    batch.targets.states[1] = State.ABSENT
    count = batch.targets.boxes.shape[1]
    targets, _ = learner.distiller.look(batch.images, batch.sizes, batch.targets)
    assert targets.boxes[0, count:].any()
    assert not targets.boxes[1, count:].any()
    assert (targets.labels[:, count:] == -1).all()
    assert learner.step(batch, 0, 2)[0]["memory"] == pytest.approx(0, abs=1e-7)
    assert learner.step(batch, 1, 2)[0]["memory"] > 1e-6


def test_new_scenes_are_merged_with_the_old_runs_images_while_those_are_unchanged(scenes, tyres, tmp_path):
    own = generate(tmp_path / "images", {"train": 3}, seed=1)
    old = train(own, tmp_path / "old", **TINY | {"steps": 1})
    new = replace(tyres.split("test"), splits={})

    def prepared(data=new, **flags):
        settings = resolve(None, {"from_run": old, **flags})
        data = with_earlier_images(with_chosen_classes(data, settings), settings)
        return len(data), remembered_classes(data, settings).sum()

    assert prepared() == (4 + 3, 0) and prepared(replay=False) == (4, 5) and prepared(method="baseline") == (4, 0)
    assert prepared(scenes.split("test")) == (4, 0)  # It boxes the old classes itself.
    assert prepared(only(own, own.classes.mask("car"))) == (3, 4)  # Its labels may correct the old ones.
    later = train(new, tmp_path / "new", from_run=old, **SHORT | {"steps": 1})
    states = json.loads((later / "run.json").read_text())["states"]
    assert states["tyre"][State.UNKNOWN] == 3 and states["car"][State.UNKNOWN] == 4
    assert load_model(later).class_names == (*own.classes.names, "tyre")
    assert train(new, later, resume=True) == later
    own.path(0).unlink()
    assert prepared() == (4, 5)


def test_an_old_class_that_a_merge_declares_absent_stays_absent(scenes, tyres, run):
    parts = scenes.split("val"), tyres.split("test")
    for absent, state in (("2:car", State.ABSENT), (None, State.UNKNOWN)):
        data = with_chosen_classes(merge(parts, absent=absent), resolve(None, {"from_run": run}))
        assert data.states_of(len(data) - 1)[0] == state


def test_the_distillation_loss_by_hand():
    logits, remembered = torch.tensor([[[0.0, 5.0]]]), torch.tensor([[[np.log(3.0), -5.0]]], dtype=torch.float32)
    loss = distillation_loss(logits, remembered, torch.tensor([[[True, False]]]), torch.tensor([[True]]))
    assert loss == pytest.approx(0.75 * np.log(1.5) + 0.25 * np.log(0.5) + 0.05 * np.log(3) ** 2)


def test_validation_reports_old_and_new_classes_apart(scenes, tmp_path):
    old = train(scenes, tmp_path / "old", classes="car", **TINY)
    new = train(scenes, tmp_path / "new", from_run=old, **SHORT)
    last = json.loads((new / "log.jsonl").read_text().splitlines()[-1])["validation"]
    assert {"old_ap50", "new_ap50"} < last.keys()
    shutil.rmtree(old)
    assert Run(new).saved_settings().from_run == str(old)


def test_a_resumed_run_equals_an_unbroken_one(tyres, run, tmp_path, monkeypatch):
    options = {"from_run": run, **SHORT, "checkpoint_minutes": 0}
    whole, step = train(tyres, tmp_path / "whole", **options), Learner.step
    with monkeypatch.context() as patch:
        patch.setattr(Learner, "step", lambda self, batch, at, steps: 1 / (2 - at) and step(self, batch, at, steps))
        with pytest.raises(ZeroDivisionError):
            train(tyres, tmp_path / "broken", **options)
    resumed = train(tyres, tmp_path / "broken", resume=True)
    assert (resumed / "model.safetensors").read_bytes() == (whole / "model.safetensors").read_bytes()


def test_what_does_not_fit_the_old_model_is_refused_before_anything_is_written(tyres, run, tmp_path):
    cases = [
        (tyres, {"from_run": run, "channels": 32}, "channels is 32, but the weights of"),
        (tyres, {"from_run": tmp_path / "nowhere"}, "does not exist"),
        (replace(tyres, classes=Classes.named(["Wheel"])), {"from_run": run}, "'wheel', 'Wheel'"),
        (tyres, {"from_run": run, "classes": "car"}, "No training image has a box of car"),
        (tyres, {"classes": "tire"}, "Did you mean 'tyre'"),
        (tyres, {"classes": "tyre", "rarest": 1}, "Give one of them"),
    ]
    for data, options, message in cases:
        with pytest.raises(InputError, match=message):
            train(data, tmp_path / "run", **SHORT | options)
        assert not (tmp_path / "run").exists()


def test_an_expert_has_only_the_rarest_classes(scenes, run, tmp_path):
    trained = scenes.split("train")
    images = {
        name: len(set(trained.boxes.image[trained.boxes.label == k])) for name, k in trained.classes.positions.items()
    }
    expert = train(scenes, tmp_path / "expert", from_run=run, rarest=2, **SHORT)
    names = load_model(expert).class_names
    assert sorted(images[name] for name in names) == sorted(images.values())[:2]
    assert load(expert / "validation-labels").classes.names == names


def test_an_expert_sees_as_many_images_without_its_classes_as_with(scenes):
    rare = (scenes.boxes.label == 0) & np.isin(
        scenes.boxes.image, np.unique(scenes.boxes.image[scenes.boxes.label == 0])[:3]
    )
    data = replace(scenes, boxes=scenes.boxes[rare | (scenes.boxes.label != 0)])
    chosen = with_chosen_classes(data, resolve(None, {"classes": [scenes.classes.names[0]]}))
    assert (len(chosen), len(set(chosen.boxes.image)), len(chosen.boxes)) == (6, 3, rare.sum())


def test_a_box_of_a_class_that_is_left_out_passes_to_its_nearest_ancestor(scenes):
    classes = Classes(("thing", "vehicle", "car"), (0, 1, 2), ((), (0,), (1,)))
    cars = relabelled(scenes, classes, np.where(scenes.classes.mask("car"), 2, -1))
    kept = restricted(cars, classes.mask("thing,vehicle"))
    assert kept.classes.parents == ((), (0,))
    assert kept.boxes.label.tolist() == [1] * len(cars.boxes)


def test_class_balance_gives_every_class_the_same_share_of_draws(scenes):
    first = scenes.boxes[np.unique(scenes.boxes.image, return_index=True)[1]]
    data = replace(scenes, boxes=replace(first, label=(first.image < 2) * 1), splits={})
    for balance, share in ((1, 1 / 2), (0.5, (1 / 2 + 2 / len(data)) / 2)):
        loader = DetectionLoader(DetectionDataset(data), 2, class_balance=balance)
        if balance == 1:
            loader.reweigh(np.arange(len(data)) + 1.0)  # as `auto` does
        plan = loader.plan
        drawn = np.concatenate([order.images for order in plan.orders(0, 50 * len(plan))])
        assert (drawn < 2).mean() == pytest.approx(share, abs=0.02)


def test_declared_classes_without_boxes_are_named_with_the_way_to_keep_them(scenes, run, tmp_path, caplog):
    data = scenes.split("train")
    wheels = data.boxes[data.boxes.label == data.classes.index("wheel")]
    data = load(replace(data, boxes=wheels), incomplete="car,house")
    train(data, tmp_path / "alone", **TINY | {"steps": 1})
    assert "There is no box of car, house, door, window to learn from. Keep them" in caplog.text
    assert "taken as empty for the classes verified there, and as unannotated" in caplog.text
    caplog.clear()
    train(data, tmp_path / "kept", from_run=run, **SHORT | {"steps": 1})
    assert "There is no box" not in caplog.text


def test_validation_pairs_classes_by_name_and_says_once_what_one_side_lacks(scenes, tmp_path, caplog):
    data = only(scenes.split("train"), scenes.classes.mask("house,wheel"))
    val = only(scenes.split("test"), scenes.classes.mask("car,house"))
    val = replace(val, classes=replace(val.classes, ids=data.classes.ids))  # the model's id of house is car here
    run = train(data, tmp_path / "run", val=val, **TINY | {"validations": 1})
    assert caplog.text.count("wheel") == 1 and "no box of them: wheel." in caplog.text
    assert "their AP will be 0: car." in caplog.text
    found = evaluate(val, run / "validation.json").matches.found
    assert {val.classes.names[label] for label in found.label if label >= 0} == {"house"}
