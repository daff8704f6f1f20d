"""A model as one safetensors file. Its metadata holds the classes and the architecture as JSON, and no code."""

import json
from dataclasses import asdict, fields
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from sparsebox import __version__
from sparsebox.data import Classes
from sparsebox.errors import InputError
from sparsebox.files import atomic, check_version
from sparsebox.models import Architecture, Detector
from sparsebox.run_files import MODEL, RECORD

FORMAT_VERSION = 1


def write_model(detector: Detector, path: Path) -> None:
    """Save a detector with all that prediction needs."""
    about = {
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "classes": asdict(detector.classes),
        "architecture": {spec.name: getattr(detector.architecture, spec.name) for spec in fields(Architecture)},
    }
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in detector.state_dict().items()}
    with atomic(path) as draft:
        draft.write_bytes(save(tensors, {"sparsebox": json.dumps(about)}))


def read_model(path: Path) -> Detector:
    """Open a model file, or the one in a run's folder, ready to predict."""
    path = _model_path(path)
    try:
        with safe_open(path, "pt") as file:
            about = json.loads(file.metadata()["sparsebox"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        check_version(path, about["format_version"], FORMAT_VERSION)
        stored = about["classes"]
        classes = Classes(tuple(stored["names"]), tuple(stored["ids"]), tuple(map(tuple, stored["parents"])))
        # Building draws initial weights, which must not move the caller's random state.
        with torch.random.fork_rng(devices=[]):
            detector = Detector(Architecture.of(about["architecture"]), classes)
        detector.load_state_dict(tensors)
    except (SafetensorError, json.JSONDecodeError, KeyError, TypeError, RuntimeError) as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
        raise InputError(
            f"{path} is not a whole sparsebox model ({cause}). Give a folder that `train` wrote."
        ) from None
    detector.backbone.freeze()
    return detector.requires_grad_(False).eval()


def _model_path(path: Path) -> Path:
    file = path / MODEL if path.is_dir() else path
    if file.is_file():
        return file
    if (path / RECORD).is_file():
        raise InputError(f"{path} has not finished training. Repeat its `train` command with --resume.")
    raise InputError(f"{file} does not exist. Give a folder that `train` wrote, or its {MODEL}.")
