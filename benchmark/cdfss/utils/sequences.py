"""Choosing a few of many items."""

from collections.abc import Sequence


def evenly_spaced[T](items: Sequence[T], most: int) -> list[T]:
    """The middle item of each of `most` equal runs, or all the items if there are no more than that."""
    count = min(len(items), most)
    return [items[(2 * step + 1) * len(items) // (2 * count)] for step in range(count)]
