import math

import pytest
import torch

from sparsebox import InputError
from sparsebox.training.optimizers import build_optimizer, set_rate
from sparsebox.training.presets import PRESETS
from sparsebox.training.settings import resolve


def from_text(tmp_path, text, **flags):
    (tmp_path / "settings.yaml").write_bytes(text.encode())
    return resolve(tmp_path / "settings.yaml", flags)


def test_the_coco_preset_is_the_papers_recipe():
    settings = resolve(None, {"preset": "paper-coco"})
    assert (settings.optimizer, settings.momentum, settings.batch_size) == ("sgd", 0.9, 16)
    assert settings.train_short_edge == (650, 1056) and settings.flip and settings.total_steps(7330) == 90_000
    rates = [settings.learning_rate_at(step, 90_000) for step in (0, 249, 499, 59_999, 60_000, 79_999, 80_000)]
    assert rates == pytest.approx([0.00004, 0.01, 0.02, 0.02, 0.002, 0.002, 0.0002])


def test_the_open_images_preset_follows_a_cosine_and_scales_with_the_batch():
    settings = resolve(None, {"preset": "paper-oid", "batch_size": 64})
    assert settings.total_steps(settings.batch_size * 1000) == 12_000
    assert settings.learning_rate_at(3000, 12_000) == pytest.approx(0.08 * (math.cos(math.pi / 4) + 1) / 2)


def test_flags_override_the_file_which_overrides_the_preset(tmp_path):
    settings = from_text(tmp_path, "preset: standard\nrois: 64\nbatch_size: 3\n", batch_size=5)
    assert (settings.optimizer, settings.rois, settings.batch_size) == ("adamw", 64, 5)


@pytest.mark.parametrize("preset", PRESETS)
def test_epochs_replace_the_presets_length(preset):
    assert resolve(None, {"preset": preset, "epochs": 2, "batch_size": 2}).total_steps(13) == 14
    assert resolve(None, {"preset": preset, "epochs": 2, "steps": 5}).total_steps(7) == 5


@pytest.mark.parametrize("preset", PRESETS)
def test_saved_settings_read_back_equal(tmp_path, preset):
    settings = resolve(None, {"preset": preset, "parts": {"no": ["007", "é, x"]}, "learning_rate": 1e-5})
    assert from_text(tmp_path, settings.as_yaml()) == settings


def test_a_file_as_people_type_it(tmp_path):
    (tmp_path / "parts.yaml").write_text("person: helmet, vest\ncar:\n  - wheel\n")
    text = "\ufeffPreset: Small\r\n\r\nlearning-rate: 1e-3\r\nflip: No\r\ncompile: False\r\nparts: parts.yaml\r\n"
    settings = from_text(tmp_path, text)
    assert (settings.preset, settings.learning_rate, settings.flip, settings.compile) == (
        "small",
        0.001,
        False,
        "false",
    )
    assert settings.parts == {"person": ["helmet", "vest"], "car": ["wheel"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epocs: 3", "settings.yaml.*Did you mean 'epochs'"),
        ("epochs: many", "settings.yaml: epochs is 'many', but must be a whole number"),
        ("batch_size: 0", "between 1 and 4096"),
        ("learning_rate: nan", "at least 0"),
        ("train_short_edge: [1, 2, 3]", "a list of 2 numbers"),
        ("method: partaware", "Did you mean 'part-aware'"),
        ("preset: tiny", "no preset 'tiny'"),
        ("- epochs", "name: value"),
        ("epochs: [", "not valid YAML"),
        ("epochs: 3\nepochs: 4", "'epochs' twice"),
        ("parts: {person: {a: b}}", "not a list of class names"),
        ("parts: nowhere.yaml", "nowhere.yaml"),
    ],
)
def test_bad_settings_are_explained(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        from_text(tmp_path, text)


@pytest.mark.parametrize(("weights", "share"), [("imagenet", 0.1), ("random", 1)])
def test_only_a_pretrained_backbone_learns_at_its_own_rate(weights, share):
    network = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))
    optimizer = build_optimizer(
        network, dict.fromkeys(network[0].parameters(), 0), resolve(None, {"preset": "small", "weights": weights})
    )
    set_rate(optimizer, 2)
    found = {own: (group["lr"], group["weight_decay"]) for group in optimizer.param_groups for own in group["params"]}
    assert [found[own] for own in network.parameters()] == [(2 * share, 0.05), (2 * share, 0), (2, 0.05), (2, 0)]
