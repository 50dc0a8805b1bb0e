"""RI-DINO's steps, on the shared backbones.

`predict` takes the steps for which the state holds tensors, so a state gives the masks that it gave when it was made.
"""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from cdfss import Context, Prediction, Reference, Runtime, State
from cdfss.utils.sequences import evenly_spaced
from cdfss_methods.backbones.dino import Dino
from cdfss_methods.backbones.pixels import squares
from cdfss_methods.backbones.sam import SIDE, Sam
from cdfss_methods.maps import min_max
from cdfss_methods.reference_masks import resampled
from cdfss_methods.ri_dino import RIDino, pixels, presence, readout
from cdfss_methods.ri_dino.classifier import (
    BACKGROUND,
    FOREGROUND,
    Points,
    by_class,
    classify,
    condense,
    fit,
    novelty,
    unit,
)
from cdfss_methods.ri_dino.graph import Graph, cut, link, searched_cut, spread
from cdfss_methods.ri_dino.outlines import redraw
from cdfss_methods.ri_dino.views import close_up

WHOLE, CLOSE_UP = 518, 252  # pixels that DINOv2 sees
MASK = 512  # side of a mask that is made from patches
READOUT_WEIGHT = 0.7  # beside the patch scores; each has a range of 1
SOFTNESS = 0.1  # the margin that multiplies the odds of the class by e
MOST_SHOWN, MOST_LACKING = 12, 4  # references with and without the class that the steps after the classifier use

Summary = tuple[Points, Points]  # a reference's foreground and background


class ImageFeatures(NamedTuple):
    layers: Tensor  # (3, h, w, width) unit patches: of an early block, the middle one and the last
    graph: Graph


class RIDinoPipeline:
    def __init__(self, settings: RIDino.Settings, runtime: Runtime) -> None:
        self.runtime, self.settings = runtime, settings
        self.dino = Dino.shared(runtime)
        self.sam = Sam.shared(runtime) if settings.refine else None
        self.models = [self.dino, self.sam] if self.sam else [self.dino]

    def prepare(self, references: Sequence[Reference], context: Context) -> State:
        chosen = _chosen(references)
        summaries, described = [], {}
        # Each reference is condensed first, so that all count equally, and hundreds fit in memory.
        for number, reference in enumerate(references):
            (whole,) = self._describe([reference.image])
            summaries.append(self._summarise(reference, whole.layers[-1]))
            if number in chosen:
                described[number] = whole
        state = self._classifier(summaries)
        if not self.settings.read_out:
            return state

        masks = {number: references[number].mask for number in chosen}
        state["readout"], hints = readout.fit([described[number].layers for number in chosen], list(masks.values()))
        held_out = {}  # each reference's scores under the classifier of the others
        for number in chosen:
            others = summaries[:number] + summaries[number + 1 :]
            if any(len(foreground.masses) for foreground, _ in others):
                held_out[number] = classify(self._classifier(others), described[number].layers[-1])
        state["presence"] = presence.threshold(list(held_out.values()), [masks[number] for number in held_out])
        if not self.settings.pixels:
            return state

        patch_iou = None
        if len(held_out) == len(chosen):
            overlaps = []
            for number, hint in zip(chosen, hints, strict=True):
                margins = self._margins(held_out[number], described[number].graph, hint)
                if masks[number].any():
                    overlaps.append(pixels.overlap(resampled(margins, masks[number].shape).cpu() > 0, masks[number]))
            patch_iou = float(pixels.iou(overlaps))
        grid = WHOLE // self.dino.patch
        return state | pixels.fit([references[number] for number in chosen], hints, patch_iou, grid, context.seed)

    def predict(self, state: State, images: Sequence[Tensor]) -> list[Prediction]:
        embeddings = self.sam.encode(squares(images, SIDE, self.runtime)) if self.sam else [None] * len(images)
        return [
            self._segment(state, *target) for target in zip(images, self._describe(images), embeddings, strict=True)
        ]

    def _describe(self, images: Sequence[Tensor]) -> list[ImageFeatures]:
        """Compute what depends on an image alone."""

        def compute(missing: Sequence[Tensor]) -> list[ImageFeatures]:
            blocks = (self.dino.depth // 4 - 1, self.dino.depth // 2 - 1, -1)
            encoded = zip(
                map(unit, self.dino.encode(missing, WHOLE, layers=blocks, rounded=False)), missing, strict=True
            )
            return [ImageFeatures(layers, link(layers[1:], image, self.settings.colour)) for layers, image in encoded]

        tag = ("ri-dino", self.dino.part.dtype, self.settings.colour)
        return self.runtime.encodings.per_image(tag, squares(images, SIDE, self.runtime), compute)

    def _summarise(self, reference: Reference, patches: Tensor) -> Summary:
        views = [by_class(patches, reference.mask)]
        if self.settings.close_up and reference.mask.any():
            crop = close_up(reference)
            views.append(by_class(unit(self.dino.encode([crop.image], CLOSE_UP)[0][-1]), crop.mask))
        return _condensed(views)

    def _classifier(self, summaries: Sequence[Summary]) -> State:
        return fit(*_condensed(summaries), self.settings.ridge)

    def _margins(self, scores: Tensor, graph: Graph, hint: Tensor | None) -> Tensor:
        """(h, w) scores and the read-out -> a map that is positive on the class."""
        even = spread(scores.flatten(), graph, self.settings.steps)
        if hint is None:
            return (even - (cut(even) if self.settings.adaptive_cut else 0)).view_as(scores)
        margins = even - (searched_cut(even, graph) if self.settings.adaptive_cut else 0)
        margins = margins.view_as(scores) / (even.max() - even.min() + 1e-6)
        return resampled(margins, hint.shape) + READOUT_WEIGHT * (min_max(hint) - 0.5)

    def _segment(self, state: State, image: Tensor, target: ImageFeatures, embedding: Tensor | None) -> Prediction:
        scores = classify(state, target.layers[-1])
        hint = readout.read(state["readout"], target.layers) if "readout" in state else None
        margins = self._margins(scores, target.graph, hint)
        if self.sam and embedding is not None:
            margins = redraw(self.sam, embedding, margins)
        chances = (resampled(margins, MASK) / SOFTNESS).sigmoid()
        if "presence" in state:
            score = presence.score(scores, state["presence"])
        else:
            score = ((spread(scores.flatten(), target.graph, self.settings.steps).max() + 1) / 2).clamp(0, 1)
        if hint is not None and "agreement" in state:
            fine = pixels.classify(state, image, hint)
            chances = resampled(chances, fine.shape)
            trust = pixels.trust(state, fine > 0.5, chances > 0.5, novelty(state, target.layers[-1]))
            chances = chances.lerp(fine, trust).clamp(0, 1)
        mask = chances > 0.5
        fell_back = bool(score < self.settings.least_score and mask.any())
        return Prediction(mask, float(score), fell_back=fell_back, probabilities=chances)


def _condensed(summaries: Sequence[Summary]) -> Summary:
    foregrounds, backgrounds = zip(*summaries, strict=True)
    return condense(foregrounds, FOREGROUND), condense(backgrounds, BACKGROUND)


def _chosen(references: Sequence[Reference]) -> list[int]:
    """The positions of a limited number of references, evenly spaced, with those that show the class first."""
    chosen = []
    for shows, most in ((True, MOST_SHOWN), (False, MOST_LACKING)):
        numbers = [number for number, reference in enumerate(references) if bool(reference.mask.any()) == shows]
        chosen += evenly_spaced(numbers, most)
    return chosen
