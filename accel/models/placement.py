"""Chooses a device and a dtype, and refuses those that this machine does not have."""

from __future__ import annotations

import torch

from ...sampler.errors import UsageError, first_line

_DTYPES = (torch.float32, torch.bfloat16, torch.float16, torch.float64)


def choose_device(device: str | torch.device | None) -> torch.device:
    """A card gets its number now, since the weights may be read in another thread."""
    if device is None:
        if torch.cuda.is_available():
            return torch.device("cuda", torch.cuda.current_device())
        return torch.device("mps" if torch.backends.mps.is_available() else "cpu")
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise UsageError(f"cannot use {device!r}: {first_line(error)}", "device") from None


def choose_dtype(dtype: str | torch.dtype | None, device: torch.device) -> torch.dtype:
    """Half precision on an accelerator. On a CPU it is slow without special instructions."""
    if dtype is None:
        if device.type == "cpu":
            return torch.float32
        has_bfloat16 = device.type != "cuda" or torch.cuda.get_device_capability(device)[0] >= 8
        return torch.bfloat16 if has_bfloat16 and device.type != "mps" else torch.float16
    names = {str(known).removeprefix("torch."): known for known in _DTYPES}
    chosen = names.get(str(dtype).removeprefix("torch."))
    if chosen is None:
        raise UsageError(f"must be one of {', '.join(names)}, not {dtype!r}", "dtype")
    return chosen
