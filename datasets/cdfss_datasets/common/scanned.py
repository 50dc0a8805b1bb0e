"""Base classes: a data set that is indexed in one scan, and a published one that is found under the data folder."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from cdfss.dataset import Category, Dataset, Sample
from cdfss.errors import BenchError
from cdfss.listing import image_names, subfolders
from cdfss.pairing import pair_names

if TYPE_CHECKING:
    import numpy as np

REPOSITORIES = ("gf-sam", "patnet", "insid3")


@dataclass
class Scan:
    """Each field answers the `Dataset` method of its name."""

    categories: list[Category] = field(default_factory=list)
    expected: dict[str, int] = field(default_factory=dict)
    shortfall: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unpaired: list[str] = field(default_factory=list)
    blank: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    def pair(self, root: Path, images: Iterable[str], masks: Iterable[str]) -> list[Sample]:
        pairing = pair_names(images, masks, root)
        self.unpaired += pairing.lone_images + pairing.lone_masks
        return [Sample(image, mask) for image, mask in pairing.pairs]


def files_in(root: Path, folder: Path) -> list[str]:
    """The images of a folder, as paths under `root`. One that holds only another folder was unpacked too deep."""
    names = image_names(folder)
    for _ in range(2):
        if not names and len(inner := subfolders(folder)) == 1:
            names = image_names(folder := inner[0])
    prefix = "" if folder == root else f"{folder.relative_to(root).as_posix()}/"
    return [prefix + name for name in names]


class Scanned(Dataset):
    @abstractmethod
    def scan(self, found: Scan) -> None:
        """Fill in what is on disk."""

    @cached_property
    def found(self) -> Scan:
        self.scan(found := Scan())
        return found

    def categories(self) -> Sequence[Category]:
        return self.found.categories

    def expected(self) -> Mapping[str, int]:
        return self.found.expected

    def shortfall(self) -> list[str]:
        return super().shortfall() + self.found.shortfall

    def notes(self) -> list[str]:
        return self.found.notes

    def unpaired(self) -> list[str]:
        return self.found.unpaired

    def blank(self) -> list[str]:
        return self.found.blank

    def faults(self) -> list[str]:
        return self.found.faults


class Published(Scanned):
    looked_for: ClassVar[str]  # the folders by which it is recognised, for the error

    @abstractmethod
    def locate(self) -> Path | None: ...

    @cached_property
    def root(self) -> Path:
        if found := self.locate():
            return found
        raise BenchError(
            f"{self.title} was not found under {self.data}: no folder there holds {self.looked_for}. "
            f"Get it from {self.source}, unpack it, and point --data or $CDFSS_DATA at the folder above it."
        )

    @property
    def as_repository(self) -> bool:
        """Whether known defects are kept, as the protocol's own code keeps them."""
        return self.protocol in REPOSITORIES

    def image(self, sample: Sample) -> np.ndarray:
        from cdfss.decoding import header
        from cdfss.images import read_image

        # These sets were labelled on the stored pixels, so EXIF counts only where the mask's shape says so.
        shape, code = header(self.root / sample.image)
        upright = code > 4 and shape[0] != shape[1] and header(self.root / sample.mask)[0] == shape
        return read_image(self.root / sample.image, upright)

    def label(self, sample: Sample, category: str) -> np.ndarray:
        from cdfss.decoding import header
        from cdfss.images import aligned
        from cdfss.masks import read_bright

        image, mask = self.root / sample.image, self.root / sample.mask
        label = read_bright(mask)
        if not self.stretches_masks:
            shape, code = header(image)
            if code < 5 or label.shape != shape[::-1]:
                aligned(label, image, mask)
        return label.view("uint8")

    @property
    def stretches_masks(self) -> bool:
        """Whether a mask may have another size than its image. The repositories never compare the two."""
        return self.as_repository
