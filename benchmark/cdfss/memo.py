"""Sharing work between the tasks and variants of a run."""

from __future__ import annotations

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import fields, is_dataclass
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from torch import Tensor

T = TypeVar("T")
_NAME = "_cdfss_content"


def name_content(tensor: Tensor, key: str) -> Tensor:
    """Spare `content_key` the hashing, where the tensor's source already has a hash."""
    setattr(tensor, _NAME, (key, tensor._version))
    return tensor


def copy_named(tensor: Tensor) -> Tensor:
    return name_content(tensor.clone(), getattr(tensor, _NAME, ("", 0))[0])


def content_key(tensor: Tensor) -> str:
    """Equal only for tensors with equal contents."""
    key, version = getattr(tensor, _NAME, ("", 0))
    if key and version == tensor._version:  # not changed in place since
        return key
    import torch

    digest = hashlib.sha256(f"{tensor.dtype}{tuple(tensor.shape)}".encode())
    digest.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)  # NumPy has no bf16
    return digest.hexdigest()


def size_in_bytes(value: Any) -> int:
    """Of the tensors in a value made of dicts, sequences and dataclasses."""
    if is_dataclass(value):
        value = [getattr(value, field.name) for field in fields(value)]
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return sum(map(size_in_bytes, value))
    return getattr(value, "nbytes", 8)


class Memo:
    """Keeps the most recently used results within a budget. With a budget of 0 it keeps nothing.

    A key must cover all that its result depends on, and callers must not change what they get.
    """

    def __init__(self, budget: int = 0) -> None:
        self.budget = budget  # bytes
        self.used = 0
        self._lock = threading.Lock()
        self._kept: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        return self.many([key], lambda _: [compute()])[0]

    def many(self, keys: Sequence[Hashable], compute: Callable[[list[int]], Sequence[T]]) -> list[T]:
        """`compute` gets the positions of the keys that are not kept, all in one call."""
        found = {}
        with self._lock:
            for position, key in enumerate(keys):
                if key in self._kept:
                    self._kept.move_to_end(key)
                    found[position] = self._kept[key][0]
        if missing := [position for position in range(len(keys)) if position not in found]:
            for position, value in zip(missing, compute(missing), strict=True):
                found[position] = value
                with self._lock:
                    self._keep(keys[position], value)
        return [found[position] for position in range(len(keys))]

    def per_image(
        self, tag: Hashable, images: Sequence[Tensor], encode: Callable[[Sequence[Tensor]], Sequence[T]]
    ) -> list[T]:
        """Encode, in one batch, the images that have not been encoded under `tag`."""
        if not self.budget:
            return list(encode(images))
        keys = [(tag, content_key(image)) for image in images]
        return self.many(keys, lambda missing: encode([images[position] for position in missing]))

    def clear(self) -> None:
        with self._lock:
            self._kept.clear()
            self.used = 0

    def shrink(self) -> None:
        """Memory ran out: let go of everything, and keep half as much from now on."""
        self.budget //= 2
        self.clear()

    def _keep(self, key: Hashable, value: Any) -> None:
        if not self.budget or key in self._kept:
            return
        size = size_in_bytes(value) + 256  # an entry costs something even with no tensor in it
        self._kept[key] = (value, size)
        self.used += size
        while self.used > self.budget:
            self.used -= self._kept.popitem(last=False)[1][1]
