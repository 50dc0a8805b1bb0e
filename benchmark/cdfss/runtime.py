"""Where and how methods run."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar
from weakref import WeakValueDictionary

from cdfss.errors import BenchError
from cdfss.memo import Memo
from cdfss.weights import Weights

T = TypeVar("T")
Size = Literal["paper", "small"]
Precision = Literal["auto", "fp32"]


@dataclass(eq=False)
class Runtime:
    device: str = "cpu"  # a torch device
    precision: Precision = "auto"
    size: Size = "paper"
    weights: Mapping[str, Path] = field(default_factory=dict)  # local checkpoints, by `Weights.name`
    random_weights: bool = False  # full-size models with no download, for timing only
    workload: int = 0  # images that the job will encode, so that a backbone can tell whether compiling repays
    encodings: Memo = field(default_factory=Memo)  # large results that depend on an image alone
    memo: Memo = field(default_factory=Memo)  # small results that variants of a method have in common
    _models: WeakValueDictionary[Hashable, Any] = field(default_factory=WeakValueDictionary, repr=False)

    def path(self, weights: Weights) -> Path | None:
        """The checkpoint's file or folder, downloaded if need be. None stands for random weights."""
        if self.random_weights:
            return None
        if local := self.weights.get(weights.name):
            if not local.exists():
                raise BenchError(f"The {weights.name} weights are not at {local}. Check --weights {weights.name}=PATH.")
            return local
        return weights.find() or weights.download()

    def shared(self, key: Hashable, build: Callable[[], T]) -> T:
        """One model for each key, kept for as long as some method holds it."""
        if (model := self._models.get(key)) is None:
            model = self._models[key] = build()
        return model

    def is_shared(self, model: object) -> bool:
        return any(model is kept for kept in self._models.values())

    @contextmanager
    def sharing(self, encodings: Memo, memo: Memo) -> Iterator[None]:
        """Share work inside the block. Outside one, nothing is kept from call to call."""
        before = self.encodings, self.memo
        self.encodings, self.memo = encodings, memo
        try:
            yield
        finally:
            self.encodings, self.memo = before


def choose_device(name: str) -> str:
    """Check a device that the user named; `auto` is the first GPU, or else the CPU."""
    import torch

    if name == "auto":
        return "cuda:0" if torch.cuda.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if kind not in ("cpu", "cuda") or (index and not index.isdecimal()):
        raise BenchError(f"Unknown device {name!r}. Choose from: auto, cpu, cuda, cuda:N.")
    if kind == "cpu":
        return "cpu"
    if int(index or 0) >= torch.cuda.device_count():
        raise BenchError(f"There is no {name}: PyTorch sees {torch.cuda.device_count()} GPUs. Try --device cpu.")
    return f"cuda:{int(index or 0)}"
