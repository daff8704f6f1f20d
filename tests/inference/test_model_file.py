import json

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from sparsebox import InputError, load_model
from sparsebox.training.storage import Run


def zeroed(source, target, start, stop):
    data = bytearray(source.read_bytes())
    first, last = int(start * len(data)), int(stop * len(data))
    data[first:last] = bytes(last - first)
    target.write_bytes(data)
    return target


@pytest.mark.parametrize(("start", "stop"), [(0.5, 1), (0.3, 0.3001), (0.999, 1)])
def test_a_model_with_zeros_for_some_weights_is_refused(run, tmp_path, start, stop):
    with pytest.raises(InputError, match="checksum"):
        load_model(zeroed(run / "model.safetensors", tmp_path / "model.safetensors", start, stop))


def test_a_model_without_a_checksum_opens_unless_it_is_plainly_zeroed(run, tmp_path):
    with safe_open(run / "model.safetensors", "pt") as file:
        about = json.loads(file.metadata()["sparsebox"])
    del about["crc32"]
    save_file(load_file(run / "model.safetensors"), tmp_path / "old", {"sparsebox": json.dumps(about)})
    assert load_model(tmp_path / "old").thresholds == load_model(run).thresholds
    for start in (0.5, 0.99):
        with pytest.raises(InputError, match="zeros in place of"):
            load_model(zeroed(tmp_path / "old", tmp_path / "cut", start, 1))


def test_a_checkpoint_with_zeros_in_its_middle_is_refused(tmp_path):
    run = Run(tmp_path)
    run.save({"weights": torch.ones(10_000)})
    assert run.restore()["weights"].sum() == 10_000
    zeroed(run.checkpoint, run.checkpoint, 0.4, 0.6)
    with pytest.raises(InputError, match="is damaged"):
        run.restore()
