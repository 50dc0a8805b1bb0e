"""The interface that every data set implements."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from cdfss.settings import Settings as BaseSettings

if TYPE_CHECKING:
    import numpy as np

IGNORE = 255  # in a label: a pixel that leaves all counts


@dataclass(frozen=True, slots=True)
class Sample:
    """One labelled image. Samples with the same `image` and `crop` have the same pixels."""

    image: str  # POSIX path under `Dataset.root`
    mask: str  # likewise: the file that holds the label
    crop: tuple[int, int, int, int] | None = None  # left, top, right, bottom: a tile or an object's box
    instance: str = ""  # which annotation of `mask`, where the class alone does not say


@dataclass(frozen=True)
class Category:
    name: str  # unique in the data set
    phrase: str  # plain English, for methods that use the name
    samples: Sequence[Sample]
    fold: str = ""


class Dataset(ABC):
    """A data set as it lies on disk. Building one is cheap and reads nothing."""

    Settings: ClassVar[type[BaseSettings]] = BaseSettings
    title: ClassVar[str] = ""  # the column heading
    cross_domain: ClassVar[bool] = False  # in Table 1, and run by default where it is found
    source: ClassVar[str] = ""  # where to get it
    licence: ClassVar[str] = ""
    citation: ClassVar[str] = ""  # BibTeX

    def __init__(
        self, data: Path, settings: BaseSettings | None = None, protocol: str = "paper", argument: str = ""
    ) -> None:
        self.data = data  # the folder to search
        self.settings = self.Settings() if settings is None else settings
        self.protocol = protocol
        self.argument = argument  # the PATH of `folder:PATH`

    @property
    def root(self) -> Path:
        """The folder that samples' paths start from. Raises `BenchError` if the data set is not under `data`."""
        return self.data

    @abstractmethod
    def categories(self) -> Sequence[Category]:
        """The classes and their pools, in the order in which the protocol draws them."""

    def image(self, sample: Sample) -> np.ndarray:
        """(H, W, 3) uint8 RGB. Called from several threads."""
        raise NotImplementedError

    def label(self, sample: Sample, category: str) -> np.ndarray:
        """(H, W) uint8: 0, 1 or `IGNORE`. One of another size than its image is stretched. Called from threads."""
        raise NotImplementedError
