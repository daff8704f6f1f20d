import pytest
import torch

from sparsebox import InputError
from sparsebox.ops import compilation, hardware

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    ("capability", "instructions", "expected"),
    [("AVX512", True, torch.bfloat16), ("AVX512", False, torch.float32), ("AVX2", False, torch.float32)],
)
def test_a_cpu_uses_bfloat16_only_with_instructions_for_it(monkeypatch, capability, instructions, expected):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: instructions)
    assert hardware.choose_precision(CPU) == expected


@pytest.mark.parametrize(("generation", "expected"), [(9, torch.bfloat16), (7, torch.float16), (6, torch.float32)])
def test_a_gpu_uses_the_precision_of_its_generation(monkeypatch, generation, expected):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (generation, 0))
    assert hardware.choose_precision(torch.device("cuda")) == expected


def test_a_missing_device_is_named():
    with pytest.raises(InputError, match=r"no device 'cuda:99'.*cpu"):
        hardware.choose_device("cuda:99")


def test_a_machine_without_a_compiler_runs_uncompiled(monkeypatch, caplog):
    def fail(function):
        raise RuntimeError("No working C++ compiler found")

    monkeypatch.setattr(torch, "compile", fail)
    assert not compilation.can_compile.__wrapped__(CPU)
    assert "No working C++ compiler" in caplog.text
