"""RI-SAM3's settings. docs/ri-sam3.md says which choices are the paper's."""

from typing import Literal, Self

from pydantic import Field, model_validator

from cdfss.settings import Settings


class RISam3Settings(Settings):
    recipe: Literal["robust", "plain"] = "robust"
    """`plain` is the paper's procedure alone: it starts from "object" and from α = 0.5, and keeps the last step."""
    start: str = ""
    """The phrase that both branches start from. By default, the generic word that best fits the references."""
    from_name: bool = False
    """Start from the class name."""
    words: int = Field(9, ge=1, le=30)
    """Soft words. There are two more concept tokens than words."""
    steps: int = Field(100, ge=0, le=100_000)
    """Of stage 1, which fits the words and the concept tokens."""
    word_rate: float = Field(0.1, gt=0, le=10)
    """Adam's rate for the words, as a share of the root mean square of the starting embeddings."""
    concept_rate: float = Field(0.05, gt=0, le=10)
    """Likewise for the concept tokens."""
    branches: Literal["both", "word", "concept"] = "both"
    """What prompts SAM3. `word` is ordinary textual inversion."""
    mix: Literal["layers", "shared", "fixed"] = "layers"
    """Learn one α for each decoder layer, or one for all, or keep 0.5."""
    mix_steps: int = Field(20, ge=0, le=100_000)
    """Of stage 2, which fits α."""
    mix_rate: float = Field(0.3, gt=0, le=10)
    """Adam's rate for the logit of α."""
    quality: float = Field(1.0, ge=0, le=1000)
    """Weight of the loss that ties each query's score to its mask's soft IoU."""
    ranking: float = Field(1.0, ge=0, le=1000)
    """Weight of the loss that puts the best mask's score above the others."""
    presence: float = Field(1.0, ge=0, le=1000)
    """Weight of the loss that says the class is there."""
    margin: float = Field(0.2, ge=0, le=24)
    """Of the ranking loss, in logits."""
    augment: Literal["none", "mirror", "flips"] = "none"
    """Also fit each reference's mirror image, or its three flips, at two or four times the cost."""
    threshold: float = Field(0.5, ge=0, le=1)
    """A query's mask is kept if its score times the presence score is over this. 0 keeps all, as the mask loss does."""
    fallback: bool = True
    """Where no query is kept, take the best one."""

    @model_validator(mode="after")
    def _one_start(self) -> Self:
        if self.start and self.from_name:
            raise ValueError("set either start or from_name, not both")
        return self
