"""The settings of a run: a preset, overridden by a YAML file, overridden by flags."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import yaml

from sparsebox.errors import InputError, unknown
from sparsebox.files import read_yaml
from sparsebox.models import Architecture
from sparsebox.ops.hardware import choose_device
from sparsebox.training.parts import read_parts
from sparsebox.training.presets import PRESETS
from sparsebox.typed import within

# These say where and how fast a run goes rather than what it learns, so a resumed run may change them.
MACHINE_SETTINGS = ("device", "precision", "compile", "workers", "checkpoint_minutes")


@dataclass(frozen=True)
class Settings(Architecture):
    """All that decides a run, beside its data. docs/training.md describes each field."""

    preset: str = "paper-coco"
    weights: str = "imagenet"

    method: Literal["auto", "baseline", "part-aware", "federated"] = "auto"
    parts: dict[str, list[str]] = field(default_factory=dict)
    tau: float = within(0.8, 0, 0.999)
    train_proposals: int = within(2000, 1, 50_000)
    anchors: int = within(256, 1, 50_000)
    rois: int = within(512, 1, 50_000)

    batch_size: int = within(16, 1, 4096)
    train_short_edge: tuple[int, int] = within((650, 1056), 32, 8192)
    flip: bool = True
    colour_jitter: float = within(0.0, 0, 1)
    repeat_below: float = within(0.0, 0, 1)

    epochs: int = within(12, 1)
    min_steps: int = within(0, 0)
    steps: int | None = within(None, 1)
    optimizer: Literal["sgd", "adamw"] = "sgd"
    learning_rate: float | None = within(None, 0)
    momentum: float = within(0.9, 0, 0.999)
    weight_decay: float = within(1e-4, 0, 10)
    clip_norm: float | None = within(None, 1e-6)
    warmup_steps: int = within(500, 0)
    schedule: Literal["step", "cosine"] = "step"
    decay_at: tuple[float, ...] = within((60 / 90, 80 / 90), 0, 1)
    seed: int = within(0, 0, 2**32 - 1)
    validations: int = within(12, 0)

    device: str = "auto"
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    compile: Literal["auto", "true", "false"] = "auto"
    workers: int | None = within(None, 0, 256)
    checkpoint_minutes: float = within(5.0, 0)

    def total_steps(self, steps_per_epoch: int) -> int:
        """Return the length of the run."""
        return self.steps or max(self.epochs * steps_per_epoch, self.min_steps)

    def learning_rate_at(self, step: int, steps: int) -> float:
        """Return the rate of a step, counted from 0. Warm-up takes at most a quarter of a short run."""
        base = self.learning_rate
        if base is None:
            base = 0.00125 * self.batch_size if self.optimizer == "sgd" else 1e-4
        warmth = min(1, (step + 1) / max(1, min(self.warmup_steps, steps // 4)))
        if self.schedule == "cosine":
            return base * warmth * (math.cos(step / steps * math.pi) + 1) / 2
        return base * warmth * 0.1 ** sum(step >= round(share * steps) for share in self.decay_at)

    def as_yaml(self) -> str:
        """Return text that `resolve` reads back."""
        return yaml.safe_dump(asdict(self), sort_keys=False, allow_unicode=True, default_flow_style=None)


def resolve(file: Path | None, flags: Mapping[str, Any], base: Settings | None = None) -> Settings:
    """Lay a YAML file and then flags over their preset, or over `base` unless they name another preset."""
    layers = [_read(file)] if file else []
    layers.append(_normalised(flags, Path()))
    chosen = layers[0] | layers[-1]
    name = chosen.get("preset") or (base.preset if base else _default_preset(chosen.get("device", "auto")))
    if name not in PRESETS:
        raise InputError(unknown("preset", name, PRESETS))
    values = asdict(base) if base and name == base.preset else dict(PRESETS[name])
    for layer in layers:
        # A length that the user gives replaces the whole of the length below it.
        values |= ({"steps": None, "min_steps": 0} if "epochs" in layer else {}) | layer
    return Settings.of(values | {"preset": name})


def _default_preset(device: str) -> str:
    return "standard" if choose_device(device).type == "cuda" else "small"


def _read(file: Path) -> dict[str, Any]:
    values = read_yaml(file) or {}
    if not isinstance(values, dict):
        raise InputError(f"{file} must hold one `name: value` on each line, such as `epochs: 10`.")
    try:
        values = _normalised(values, file.parent)
        Settings.of(values)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    return values


def _normalised(values: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Accept names spelled as flags, and follow the paths, which start at `folder`."""
    values = {name.strip().lower().replace("-", "_"): value for name, value in values.items()}
    if "parts" in values:
        values["parts"] = read_parts(values["parts"], folder)
    if "preset" in values:
        values["preset"] = str(values["preset"]).lower()
    if values.get("weights", "random") not in ("imagenet", "random"):
        values["weights"] = str((folder / str(values["weights"])).resolve())
    return values
