"""The references of `fit` and `segment`: files, folders of them, or one class of a data set."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from cdfss import registry
from cdfss.config import data_folder
from cdfss.errors import BenchError, unknown
from cdfss.images import paired_files, read_mask, read_pair
from cdfss.loading import Loader, as_tensor
from cdfss.masks import VOID, label_text, read_labels
from cdfss.method import Reference
from cdfss.overrides import check_overrides
from cdfss.plan import dataset_owner
from cdfss.progress import Progress

Paths = Path | str | Iterable[Path | str]
MAX_REFERENCES = 200


@dataclass(frozen=True)
class Examples:
    references: list[Reference]
    files: list[Path]
    category: str


def as_paths(paths: Paths) -> list[Path]:
    return [Path(path).expanduser() for path in ([paths] if isinstance(paths, Path | str) else paths)]


def from_files(images: Paths, masks: Paths, label: str | None, category: str, progress: Progress) -> Examples:
    image_paths, mask_paths = as_paths(images), as_paths(masks)
    if not image_paths or len(image_paths) != len(mask_paths):
        raise BenchError(
            f"Give one --mask for each --image (there are {len(mask_paths)} for {len(image_paths)}), "
            "or --dataset folder:PATH."
        )
    pairs = []
    for image, mask in zip(image_paths, mask_paths, strict=True):
        pairs += _showing(image, mask, label, progress) if image.is_dir() and mask.is_dir() else [(image, mask)]
    _check_count(pairs)
    read = (read_pair(image, mask, label) for image, mask in pairs)
    references = [Reference(as_tensor(image), torch.from_numpy(mask.copy())) for image, mask in read]
    return Examples(references, [path for pair in pairs for path in pair], category)


def from_dataset(name: str, label: str | None, category: str, overrides: Mapping[str, Any]) -> Examples:
    """All the images of one class, read as `bench run` reads them."""
    owner = dataset_owner(name)
    check_overrides(overrides, [owner])
    dataset = registry.open_dataset(name, data_folder(), owner.values(overrides))
    classes = {each.name: each for each in dataset.index if each.samples}
    if label is None and len(classes) != 1:
        raise BenchError(f"{name} has {len(classes)} classes. Pick one with --label: {', '.join(classes)}.")
    if label is not None and label not in classes:
        raise unknown(f"class of {name}:", label, classes)
    chosen, loader = classes[label or next(iter(classes))], Loader(dataset)
    _check_count(chosen.samples)
    return Examples(
        [loader.reference(sample, chosen.name) for sample in chosen.samples],
        [dataset.root / file for sample in chosen.samples for file in (sample.image, sample.mask)],
        category or chosen.phrase,
    )


def _showing(images: Path, masks: Path, label: str | None, progress: Progress) -> list[tuple[Path, Path]]:
    """The pairs of two folders whose mask has the class in it."""
    pairs = paired_files(images, masks)
    if not pairs:
        raise BenchError(f"No image in {images} has a mask of the same stem in {masks}. Check both.")
    _check_count(pairs)
    shown = [pair for pair in pairs if read_mask(pair[1], label).any()]
    if label is None:
        maps = (read_labels(mask) for _, mask in shown)
        used = sorted({value for each in maps if not each.soft for value in each.labels if value < VOID})
        if len(used) > 1:
            values = ", ".join(map(label_text, used[:8]))
            raise BenchError(f"The masks in {masks} hold several labels ({values}). Pick one with --label.")
    if shown and (blank := [mask.name for image, mask in pairs if (image, mask) not in shown]):
        progress.say(f"Left out, since they do not show the class: {', '.join(blank)}.", "yellow")
    return shown or pairs  # reading an empty one says what is wrong


def _check_count(references: Sequence[object]) -> None:
    if len(references) > MAX_REFERENCES:
        raise BenchError(
            f"{len(references):,} references are over the limit of {MAX_REFERENCES}. Choose a few of them."
        )
