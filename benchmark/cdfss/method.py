"""The interface that every method implements."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from cdfss.runtime import Runtime
from cdfss.settings import Settings as BaseSettings

if TYPE_CHECKING:
    from torch import Tensor

    from cdfss.weights import Weights

State = dict[str, "Tensor"]


@dataclass(frozen=True)
class Reference:
    image: Tensor  # (3, H, W) uint8 RGB, on the CPU
    mask: Tensor  # (H, W) bool, never empty


@dataclass(frozen=True)
class Prediction:
    """`info` holds small JSON values. Set `info["fell_back"] = True` where the method found nothing and forced a
    mask all the same: the benchmark scores that mask, while `bench segment` answers "absent".
    """

    mask: Tensor  # bool, any size, covering the whole image
    score: float | None = None  # confidence that the class is there, from 0 to 1
    info: Mapping[str, Any] = field(default_factory=dict)


@dataclass
class Context:
    seed: int = 0
    category: str | None = None  # a plain-English phrase; None unless the method `uses_category`
    logged: dict[str, Any] = field(default_factory=dict)

    def log(self, **values: Any) -> None:
        """Keep JSON values, such as a loss curve, with the run. A `warning` text is shown in the report."""
        self.logged.update(values)


class Method(ABC):
    """A few-shot segmenter. Building one is cheap: models are made in `load`."""

    Settings: ClassVar[type[BaseSettings]] = BaseSettings
    citation: ClassVar[str] = ""  # BibTeX
    licence: ClassVar[str] = ""  # of the method's published source
    departures: ClassVar[str] = ""  # where this code differs from that source

    def __init__(self, settings: BaseSettings | None = None, runtime: Runtime | None = None) -> None:
        self.settings: Any = self.Settings() if settings is None else settings
        self.runtime = Runtime() if runtime is None else runtime

    @property
    def uses_category(self) -> bool:
        """Whether `prepare` is told the class name. Tables mark the methods that are."""
        return False

    @property
    def caveat(self) -> str:
        """A few words that go beside the label in every table, such as "DINOv2 in place of DINOv3"."""
        return ""

    def weights(self) -> Sequence[Weights]:
        """The checkpoints that `load` reads. They are checked before any work starts."""
        return ()

    def missing_weights(self) -> list[Weights]:
        """Those that would have to be downloaded."""
        needed = () if self.runtime.random_weights else self.weights()
        return [weights for weights in needed if weights.name not in self.runtime.weights and weights.find() is None]

    def load(self) -> None:  # noqa: B027 (optional)
        """Build the models. Called once, before `prepare` or `predict`. `nn.Module` attributes count as parameters."""

    @abstractmethod
    def prepare(self, references: Sequence[Reference], context: Context) -> State:
        """Turn the K references into all that `predict` needs."""

    @abstractmethod
    def predict(self, state: State, images: Sequence[Tensor]) -> list[Prediction]:
        """Segment (3, H, W) uint8 RGB images of any sizes. Images come on the CPU, the state on the device."""
