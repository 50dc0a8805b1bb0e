"""RI-DINO's steps, on the shared backbones."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cdfss import Prediction, Reference, Runtime, State
from cdfss_methods.backbones.dino import Dino
from cdfss_methods.backbones.pixels import squares
from cdfss_methods.ri_dino import classifier, graph
from cdfss_methods.ri_dino.classifier import BACKGROUND, FOREGROUND, Points, by_class, condense

SIDE, CLOSE_UP_SIDE = 518, 364


class Pipeline:
    def __init__(self, runtime: Runtime, settings: Any) -> None:
        self.runtime, self.settings = runtime, settings
        self.dino = Dino.shared(runtime)

    def prepare(self, references: Sequence[Reference]) -> State:
        foregrounds, backgrounds = zip(*map(self._summarise, references), strict=True)
        return classifier.fit(condense(foregrounds, FOREGROUND), condense(backgrounds, BACKGROUND), self.settings.ridge)

    def predict(self, state: State, images: Sequence[Tensor]) -> list[Prediction]:
        images = squares(images, SIDE, self.runtime)
        predictions = []
        for image, layers in zip(images, self._patches(images, SIDE), strict=True):
            colours = graph.patch_colours(image.to(layers.device), layers.shape[1])
            features = F.normalize(torch.cat(list(layers), -1).flatten(0, 1), dim=1)
            scores = classifier.classify(state, layers[-1]).flatten()
            scores = graph.spread(scores, graph.link(features, colours, self.settings.colour), self.settings.steps)
            margins = scores - (graph.threshold(scores) if self.settings.adaptive_cut else 0)
            mask = F.interpolate(margins.view(1, 1, *layers.shape[1:3]), SIDE, mode="bilinear")[0, 0] > 0
            predictions.append(Prediction(mask, float(((scores.max() + 1) / 2).clamp(0, 1))))
        return predictions

    def _summarise(self, reference: Reference) -> tuple[Points, Points]:
        views = [(reference, SIDE)] + ([(close_up(reference), CLOSE_UP_SIDE)] if self.settings.close_up else [])
        split = [by_class(self._patches([view.image], side)[0][-1], view.mask) for view, side in views]
        foregrounds, backgrounds = zip(*split, strict=True)
        return condense(foregrounds, FOREGROUND), condense(backgrounds, BACKGROUND)

    def _patches(self, images: Sequence[Tensor], side: int) -> list[Tensor]:
        """(2, h, w, width) each, of unit length: after the middle block, and after the last."""
        encoded = self.dino.encode(images, side, layers=(self.dino.depth // 2 - 1, -1), norm=True)
        return [F.normalize(layers, dim=-1) for layers in encoded]


def close_up(reference: Reference) -> Reference:
    """The mask's box with a margin, in the image's own proportions."""
    shape = torch.tensor(reference.mask.shape)
    spans = torch.stack([reference.mask.any(axis).nonzero()[[0, -1], 0] for axis in (1, 0)]) + torch.tensor([0, 1])
    reach = 0.6 * shape * (spans.diff()[:, 0] / shape).max().clamp_min(0.1)
    centre = spans.float().mean(1)
    (top, left), (bottom, right) = (centre - reach).floor().clamp_min(0).int(), (centre + reach).ceil().int()
    return Reference(reference.image[:, top:bottom, left:right], reference.mask[top:bottom, left:right])
