"""What to train on, and in which precision."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn

from odpredict.errors import first_line


class Choice(NamedTuple):
    device: torch.device
    fault: str | None = None  # of a GPU that is there and cannot be used


@cache
def training_device() -> Choice:
    """The GPU, if the kinds of layer that the models use run on it. An old driver or card fails only when tried."""
    if not _has_gpu():
        return Choice(torch.device("cpu"))
    try:
        with warnings.catch_warnings(action="ignore"):  # the error says the same
            _try_layers(torch.device("cuda"))
    except (RuntimeError, AssertionError) as error:  # the latter from a build without CUDA
        fault = f"torch {torch.__version__} cannot use the GPU ({first_line(error)}), so it was trained on the CPU"
        return Choice(torch.device("cpu"), fault)
    return Choice(torch.device("cuda"))


def half_precision(device: torch.device) -> torch.dtype | None:
    """The 16-bit type that this device computes natively, if any."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    is_native = torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if is_native else None


def _has_gpu() -> bool:
    """Unlike `is_available`, this counts a card whose driver is too old. A hidden one does not count."""
    if torch.backends.cuda.is_built():
        return torch.cuda.device_count() > 0
    return any(Path("/dev").glob("nvidia[0-9]*"))


def _try_layers(device: torch.device) -> None:
    values = nn.Conv2d(1, 1, 3, device=device)(torch.ones(1, 1, 4, 4, device=device))[0]
    (nn.LSTM(2, 2, device=device)(values)[0] @ values).sum().item()


@contextmanager
def one_thread() -> Iterator[None]:
    """For thousands of small operations, which another thread speeds up little, and on a busy core slows a lot."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
