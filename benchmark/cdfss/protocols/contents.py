"""The contents of a data set's files: their hashes, and which images are copies of each other."""

import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import batched
from weakref import WeakKeyDictionary, proxy

from cdfss.core import registry
from cdfss.core.dataset import Dataset
from cdfss.core.samples import Sample, picture
from cdfss.errors import BenchError
from cdfss.images.pages import split_page
from cdfss.utils.threads import THREADS, threaded_map

CHUNK = 64  # files for a thread at a time
THREADED_ABOVE = 64 << 10  # bytes; on smaller files, threads only wait for each other


class Contents:
    """Reads a file only when it must, and only once for all of a run's task lists."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._root = proxy(dataset), dataset.root
        self._digests: dict[str, str] = {}
        self._labels: dict[tuple[str, Sample], str] = {}
        self._originals: dict[str, str] = {}  # for each image, the first one seen that has the same bytes
        self._by_size: dict[int, str] = {}
        self._by_digest: dict[str, str] = {}
        kind = type(dataset)
        self._generated = kind.digest is not Dataset.digest  # then equal digests do not mean equal pictures
        self._own_labels = kind.label is not Dataset.label and not registry.built_in(kind)

    def digest(self, path: str) -> str:
        if (path := split_page(path)[0]) not in self._digests:
            try:
                self._digests[path] = self._dataset.digest(path)[:16]
            except OSError as error:
                raise BenchError(f"Cannot read {self._root / path}: {error.strerror}. Restore the file.") from None
        return self._digests[path]

    def digests(self, samples: Iterable[Sample]) -> dict[str, str]:
        """The hash of each image and mask of these samples, by path."""
        paths = dict.fromkeys(path for sample in samples for path in (sample.image, sample.mask))
        new, threads = (
            [file for file in dict.fromkeys(split_page(path)[0] for path in paths) if file not in self._digests],
            1,
        )
        with suppress(OSError, IndexError):
            threads = THREADS if (self._root / new[0]).stat().st_size > THREADED_ABOVE else 1
        list(threaded_map(lambda chunk: list(map(self.digest, chunk)), batched(new, CHUNK), threads=threads))
        return {path: self.digest(path) for path in paths}

    def plugin_labels(self, uses: Iterable[tuple[str, Sample]]) -> list[str]:
        """Hashes of the labels that a plugin's own `label` returns, which may depend on files that we never see."""

        def digest(use: tuple[str, Sample]) -> str:
            if use not in self._labels:
                label = self._dataset.label(use[1], use[0])
                self._labels[use] = f"{label.shape}{zlib.crc32(label.astype('uint8').tobytes())}"
            return self._labels[use]

        return list(threaded_map(digest, dict.fromkeys(uses))) if self._own_labels else []

    def picture(self, sample: Sample) -> object:
        """Like `samples.picture`, but also equal for copies of an image file."""
        if self._generated:
            return picture(sample)
        if (path := sample.image) not in self._originals:
            file, _ = split_page(path)
            self._originals[path] = self._original(file) + path.removeprefix(file)
        return picture(sample if self._originals[path] == path else replace(sample, image=self._originals[path]))

    def _original(self, path: str) -> str:
        """Only files of equal size can be copies, so most files need not be read."""
        try:
            first = self._by_size.setdefault((self._root / path).stat().st_size, path)
        except OSError:  # if the file is drawn, `digest` reports it
            return path
        if first == path:
            return path
        self._by_digest.setdefault(self.digest(first), first)
        return self._by_digest.setdefault(self.digest(path), path)


_opened: WeakKeyDictionary[Dataset, Contents] = WeakKeyDictionary()


def contents_of(dataset: Dataset) -> Contents:
    if dataset not in _opened:
        _opened[dataset] = Contents(dataset)
    return _opened[dataset]
