"""Decoding a data set's files ahead of the method that needs them."""

import os
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import AbstractContextManager
from itertools import islice
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from cdfss.dataset import Dataset, Sample
from cdfss.errors import BenchError, blaming
from cdfss.memo import Memo, copy_named, name_content
from cdfss.method import Reference
from cdfss.scoring import stretch
from cdfss.tasks import Task

A = TypeVar("A")
B = TypeVar("B")
THREADS = max(2, min(8, os.cpu_count() or 2))


def ahead(pool: Executor, read: Callable[[A], B], items: Iterable[A], depth: int) -> Iterator[B]:
    """`map`, with at most `depth` results in waiting, so that memory stays flat."""
    waiting: deque[Future[B]] = deque()
    for item in items:
        waiting.append(pool.submit(read, item))
        if len(waiting) > depth:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


def batches(items: Iterable[A], size: int) -> Iterator[list[A]]:
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch


def as_tensor(image: np.ndarray) -> Tensor:
    """(H, W, 3) -> (3, H, W), with no copy."""
    return torch.from_numpy(np.require(image, requirements=["C", "W"])).permute(2, 0, 1)


class Loader:
    """Reads one data set from any thread, and keeps what it read last."""

    def __init__(self, dataset: Dataset, budget: int = 0) -> None:
        self.dataset = dataset
        self._recent = Memo(budget)
        self._name = uuid.uuid4().hex

    def image(self, sample: Sample) -> Tensor:
        """Shared between callers: hand a method a copy."""
        key = f"{self._name}/{sample.image}/{sample.crop}"

        def read() -> Tensor:
            with self._blaming(sample.image):
                image = self.dataset.image(sample)
                if image.dtype != np.uint8 or image.shape[2:] != (3,):
                    raise TypeError(f"image() gave {image.dtype} {image.shape}, not uint8 (H, W, 3)")
            return name_content(as_tensor(image), key)

        return self._recent.get(key, read)

    def label(self, sample: Sample, category: str, size: int | None) -> np.ndarray:
        """At the scoring size."""

        def read() -> np.ndarray:
            with self._blaming(sample.mask):
                label = self.dataset.label(sample, category)
                if label.ndim != 2:
                    raise TypeError(f"label() gave the shape {label.shape}, not (H, W)")
            return stretch(label, (size, size)) if size else label

        return self._recent.get((sample, category, size), read)

    def references(self, task: Task) -> list[Reference]:
        return [self.reference(sample, task.category) for sample in task.references]

    def reference(self, sample: Sample, category: str) -> Reference:
        image = self.image(sample)
        mask = stretch(self.label(sample, category, None), image.shape[1:]) == 1
        if not mask.any():
            raise BenchError(
                f"The reference mask {self.dataset.root / sample.mask} is empty: it shows no {category}. "
                "Label the image, or take the pair out of the data set. (A plugin's label() marks the class with 1.)"
            )
        return Reference(copy_named(image), torch.from_numpy(mask))

    def _blaming(self, file: str) -> AbstractContextManager[None]:
        return blaming(f"Reading {file}", f"Check the file, and the code of {type(self.dataset).__name__}.")
