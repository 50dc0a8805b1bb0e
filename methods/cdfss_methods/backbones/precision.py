"""The precision policy that every backbone follows.

Weights stay in fp32 and a part computes under autocast, so any work can be redone in fp32.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from cdfss import Runtime

T = TypeVar("T")
_EMULATING = ContextVar("emulating", default=False)


def cpu_has_bf16() -> bool:
    """In hardware. Emulated bf16 is slower than fp32."""
    return torch.cpu._is_avx512_bf16_supported()


class Part:
    """The precision of one part of a model, such as its image encoder.

    `gpu` and `cpu` are the lowest types known to keep fp32's masks. They apply under `--precision auto`.
    """

    def __init__(self, runtime: Runtime, *, gpu: torch.dtype = torch.float16, cpu: torch.dtype = torch.float32) -> None:
        self.device_type = torch.device(runtime.device).type
        lowered = runtime.precision == "auto"
        self._gpu = gpu if lowered else torch.float32
        self._cpu = cpu if lowered and cpu_has_bf16() else torch.float32
        self.redone = 0  # calls that overflowed and were run again

    @property
    def dtype(self) -> torch.dtype:
        """What products are computed in. It belongs in the key of any kept result."""
        return self._gpu if self.device_type == "cuda" or _EMULATING.get() else self._cpu

    def computing(self, dtype: torch.dtype | None = None) -> AbstractContextManager[Any]:
        """A context in which products use `dtype`, by default the part's own. Nothing is checked: see `run`."""
        dtype = dtype or self.dtype
        if dtype == torch.float32:
            return _exact(self.device_type)
        return _Rounding(dtype) if _EMULATING.get() else torch.autocast(self.device_type, dtype)

    def run(self, work: Callable[..., T], *args: Any, **kwargs: Any) -> T:
        """Call `work` in this precision, and again in fp32 if its result is not finite.

        The result may be tensors in any nest of tuples, lists and dicts. They come back in fp32.
        """
        with self.computing():
            result = work(*args, **kwargs)
        if self.dtype == torch.float32:
            return result
        if all_finite(result):
            return tree_map_only(Tensor, lambda x: x.float() if x.is_floating_point() else x, result)
        self.redone += 1
        with self.computing(torch.float32):
            return work(*args, **kwargs)


def emulating() -> bool:
    """Whether the CPU stands in for a GPU, and so should take the GPU's path."""
    return _EMULATING.get()


def all_finite(result: Any) -> bool:
    """Of the tensors in a nest. Waits for the device once."""
    floats = [leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor) and leaf.is_floating_point()]
    return not floats or bool(torch.stack([leaf.isfinite().all() for leaf in floats]).all())


@contextmanager
def emulated_fp16() -> Iterator[None]:
    """Give parts on the CPU their GPU precision, by rounding what goes into and comes out of every product.

    Overflow shows as it would there, and gradients are rounded too.
    """
    token = _EMULATING.set(True)
    try:
        yield
    finally:
        _EMULATING.reset(token)


@contextmanager
def _exact(device_type: str) -> Iterator[None]:
    with torch.autocast(device_type, enabled=False), _without_tf32() if device_type == "cuda" else nullcontext():
        yield


@contextmanager
def _without_tf32() -> Iterator[None]:
    """By default cuDNN gives fp32 convolutions only fp16's ten bits."""
    before, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = before


class _Rounding(TorchFunctionMode):
    PRODUCTS = frozenset(
        {F.linear, F.conv2d, F.conv_transpose2d, F.scaled_dot_product_attention, F.multi_head_attention_forward}
        | {torch.einsum, torch.matmul, torch.mm, torch.bmm, torch.addmm, torch.baddbmm}
        | {Tensor.matmul, Tensor.__matmul__, Tensor.mm, Tensor.bmm}
    )

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func not in self.PRODUCTS:
            return func(*args, **(kwargs or {}))
        args, kwargs = self._round((args, kwargs or {}))
        return self._round(func(*args, **kwargs))

    def _round(self, nest: Any) -> Any:
        return tree_map_only(Tensor, lambda x: x.to(self.dtype).float() if x.is_floating_point() else x, nest)
