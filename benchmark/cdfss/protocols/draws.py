"""Seeded draws. All use NumPy's legacy generator, whose stream no release of NumPy may change."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from cdfss.dataset import Category, Sample
from cdfss.files import short_hash

T = TypeVar("T")


class Episode(NamedTuple):
    category: Category
    references: tuple[Sample, ...]
    targets: tuple[Sample, ...]  # empty where an episode was drawn, to keep the stream in step, but cannot be run


class Stream:
    """The one stream from which the field's repositories draw a fold's episodes."""

    def __init__(self, seed: int) -> None:
        from numpy.random import RandomState

        self._state = RandomState(seed)

    def pick(self, items: Sequence[T]) -> T:
        """As `np.random.choice(items, 1, replace=False)`, which shuffles them all: `randint` gives other episodes."""
        return items[self._state.permutation(len(items))[0]]

    def shuffled(self, items: Sequence[T]) -> Iterator[T]:
        return (items[position] for position in self._state.permutation(len(items)))

    def supports(self, pool: Sequence[Sample], query: Sample, shots: int) -> tuple[Sample, ...]:
        """Drawn one at a time. They may repeat, but none is the query."""
        kept: list[Sample] = []
        while len(kept) < shots:
            if picture(support := self.pick(pool)) != picture(query):
                kept.append(support)
        return tuple(kept)

    def episode(self, category: Category, shots: int, query: Sample | None = None) -> Episode:
        query = query or self.pick(category.samples)
        return Episode(category, self.supports(category.samples, query, shots), (query,))


def seed_for(*parts: object) -> int:
    return int(short_hash(parts)[:8], 16) >> 1


def picture(sample: Sample) -> object:
    """Equal for samples that must not be reference and target to each other.

    Objects of one photograph overlap, and so count as one. Tiles do not.
    """
    return sample.image if sample.instance or sample.crop is None else (sample.image, sample.crop)


def distinct(samples: Iterable[Sample], most: int) -> list[Sample]:
    """The first sample of each of the first `most` pictures."""
    found: dict[object, Sample] = {}
    for sample in samples:
        if len(found) == most:
            break
        found.setdefault(picture(sample), sample)
    return list(found.values())


def shares(sizes: Sequence[int], total: int) -> list[int]:
    """How many each pool gives if `total` items are taken from them in turn."""
    low, high = 0, max(sizes, default=0)
    while low < high:  # the number of whole rounds
        middle = (low + high + 1) // 2
        low, high = (middle, high) if sum(min(size, middle) for size in sizes) <= total else (low, middle - 1)
    taken = [min(size, low) for size in sizes]
    for position in [position for position, size in enumerate(sizes) if size > low][: total - sum(taken)]:
        taken[position] += 1
    return taken
