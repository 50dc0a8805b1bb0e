"""Measuring time, FLOPs, memory and parameters."""

import gc
import platform
import re
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Self

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode, sdpa_backward_flop_count, sdpa_flop_count

from cdfss.core.method import Method
from cdfss.inference.devices import return_freed_memory
from cdfss.utils.arithmetic import counting_flops


def timed[T](work: Callable[[], T], device: str) -> tuple[T, float]:
    """Return the result and the wall time in seconds, with the GPU's queue drained before and after."""
    _drain(device)
    start = time.perf_counter()
    result = work()
    _drain(device)
    return result, time.perf_counter() - start


def seconds(work: Callable[[], object], device: str) -> float:
    return timed(work, device)[1]


def timed_warm[T](work: Callable[[], T], device: str) -> tuple[T, float]:
    """Like `timed`, but measure again if the work had to compile something, such as for a new shape."""
    for _ in range(3):
        before = _compiled_graphs()
        outcome = timed(work, device)
        if _compiled_graphs() == before:
            break
    return outcome


def forget_compiled() -> None:
    """Drop compiled graphs, which would hold memory and use up the next method's allowance of recompilations."""
    if _compiled_graphs():
        torch.compiler.reset()


def count_flops(work: Callable[[], object]) -> int:
    """Count matrix products, convolutions and attention, at 2 for each multiply-add, alike on every device."""
    # PyTorch has no formulas for these fused kernels, and would silently leave them out.
    formulas = {
        torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: lambda *shapes, **_: sdpa_flop_count(*shapes[:3]),
        torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward: (
            lambda *shapes, **_: sdpa_backward_flop_count(*shapes[:4])
        ),
    }
    fused_layers = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    counter = FlopCounterMode(display=False, custom_mapping=formulas)
    try:
        with counting_flops(), torch.compiler.set_stance("force_eager"), counter:
            work()
    finally:
        torch.backends.mha.set_fastpath_enabled(fused_layers)
    return counter.get_total_flops()


def without_torchscript() -> AbstractContextManager[object]:
    """For importing a package that scripts a few of its functions, which PyTorch can no longer do."""
    from unittest.mock import patch

    return patch.object(torch.jit, "script", lambda function: function, create=True)


def count_with_fvcore(work: Callable[[], torch.Tensor]) -> int | None:
    """Return fvcore's count: 1 for each multiply-add, without fused attention. It is None if tracing fails."""

    class Work(nn.Module):
        def forward(self) -> torch.Tensor:
            return work()

    with warnings.catch_warnings(action="ignore"), counting_flops(), torch.compiler.set_stance("force_eager"):
        with without_torchscript():
            from fvcore.nn import FlopCountAnalysis

        with suppress(Exception):  # The tracer and fvcore refuse much valid code, with errors of many kinds.
            return int(FlopCountAnalysis(Work(), ()).unsupported_ops_warnings(False).total())
    return None


def parameter_count(method: Method) -> int | None:
    """Count the parameters of the models that a method declares. Return None if it declares nothing.

    A parameter that two models share is counted once. A lazy layer that has not run yet has no size, and adds nothing.
    """
    if (models := method.models()) is None:
        return None
    parameters = nn.ModuleList(models).parameters()
    return sum(parameter.numel() for parameter in parameters if not nn.parameter.is_lazy(parameter))


def device_name(device: str) -> str:
    if device.startswith("cuda"):
        return torch.cuda.get_device_name(device)
    model = _field("/proc/cpuinfo", "model name") or platform.processor() or platform.machine()
    threads = torch.get_num_threads()
    return f"{model}, {threads} thread{'s' * (threads > 1)}"


def release_memory(device: str) -> None:
    gc.collect()
    return_freed_memory()
    if device.startswith("cuda"):
        torch.cuda.empty_cache()


class PeakMemory:
    """`bytes` is the most GPU memory allocated inside the block, or the process's resident memory on a Linux CPU."""

    def __init__(self, device: str) -> None:
        self.device = device
        self.bytes = 0

    def __enter__(self) -> Self:
        release_memory(self.device)
        if self.device.startswith("cuda"):
            torch.cuda.reset_peak_memory_stats(self.device)
        else:
            with suppress(OSError):
                Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
        return self

    def __exit__(self, *_: object) -> None:
        if self.device.startswith("cuda"):
            self.bytes = torch.cuda.max_memory_allocated(self.device)
        else:
            self.bytes = int(_field("/proc/self/status", "VmHWM").removesuffix("kB") or 0) * 1024


def _compiled_graphs() -> int:
    dynamo = sys.modules.get("torch._dynamo.utils")  # slow to import, and there already if anything has compiled
    return dynamo.counters["stats"]["unique_graphs"] if dynamo else 0


def _drain(device: str) -> None:
    if device.startswith("cuda"):
        torch.cuda.synchronize(device)


def _field(file: str, name: str) -> str:
    path = Path(file)
    found = re.search(rf"^{name}\s*:\s*(.+)$", path.read_text(), re.MULTILINE) if path.exists() else None
    return found[1] if found else ""
