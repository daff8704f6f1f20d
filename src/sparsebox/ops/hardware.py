"""Choosing the device, the precision and the kernels from the hardware."""

from functools import cache
from importlib import import_module
from types import ModuleType

import torch

from sparsebox.console import log
from sparsebox.errors import InputError, unknown
from sparsebox.ops.compilation import exporting

PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


def choose_device(name: str = "auto") -> torch.device:
    """Return the named device; `auto` is the first GPU, else the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    present = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]
    present += [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name not in present:
        raise InputError(f"This machine has no device {name!r}. Choose from: {', '.join(present)}.")
    return torch.device(name)


def choose_precision(device: torch.device, name: str = "auto") -> torch.dtype:
    """Return the named precision; `auto` is 16 bits only where the hardware has instructions for them.

    Emulated bfloat16 is many times slower than float32.
    """
    if name in PRECISIONS:
        return PRECISIONS[name]
    if name != "auto":
        raise InputError(unknown("precision", name, ["auto", *PRECISIONS]))
    if device.type == "cuda":
        generation = torch.cuda.get_device_capability(device)[0]
        return torch.bfloat16 if generation >= 8 else torch.float16 if generation == 7 else torch.float32
    native = torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def autocast(device: torch.device, precision: torch.dtype) -> torch.autocast:
    """Return the context in which convolutions and matrix products run at `precision`."""
    mixed = precision != torch.float32
    # The cache would hand a weight that was cast without a gradient to a later use that needs one.
    return torch.autocast(device.type, precision if mixed else None, enabled=mixed, cache_enabled=False)


def kernels(device: torch.device) -> ModuleType:
    """Return the module whose `suppress`, `gather` and `scatter` serve this device, or the graph being exported."""
    return import_module("sparsebox.ops.onnx_kernels") if exporting() else _native_kernels(device)


@cache
def _native_kernels(device: torch.device) -> ModuleType:
    if device.type == "cuda":
        try:
            module = import_module("sparsebox.ops.triton_kernels")
            module.suppress(torch.zeros(1, 1, 4, device=device), None, 0.5)
            return module
        except Exception as error:  # Triton may be missing, or lack the C compiler that it builds launchers with.
            log.warning(f"Triton does not run here ({error}), so RoIAlign and NMS take a slower path.")
    return import_module("sparsebox.ops.portable_kernels")
