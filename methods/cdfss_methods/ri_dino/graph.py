"""What the target says about itself: which of its patches belong together, and where its scores part."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cdfss_methods.backbones.products import linear

NEIGHBOURS, TEMPERATURE = 20, 0.1
FROM_NEIGHBOURS = 0.95  # of a patch's score at each step; the rest is the classifier's


class Graph(NamedTuple):
    neighbours: Tensor  # (patches, NEIGHBOURS) indices
    weights: Tensor  # the same shape; each row sums to 1


def patch_colours(image: Tensor, grid: int) -> Tensor:
    """(3, H, W) uint8 -> (grid², 3), in units of the image's own contrast, so that murky and vivid ones are alike."""
    colours = F.adaptive_avg_pool2d(image.float() / 255, grid).flatten(1).T
    colours = colours - colours.mean(0)
    return colours / (colours.square().sum(1).mean() + 1e-5).sqrt()


def link(features: Tensor, colours: Tensor, colour_weight: float) -> Graph:
    """Link each patch to the others most like it: (n, width) unit features and (n, 3) colours."""
    similarity = linear(features, features).sub_(torch.cdist(colours, colours), alpha=colour_weight)
    closest, neighbours = similarity.fill_diagonal_(-torch.inf).topk(NEIGHBOURS)
    return Graph(neighbours, (closest / TEMPERATURE).softmax(1))


def spread(scores: Tensor, graph: Graph, steps: int) -> Tensor:
    """Label propagation: (n,) -> (n,)."""
    current = scores
    for _ in range(steps):
        current = scores.lerp((current[graph.neighbours] * graph.weights).sum(1), FROM_NEIGHBOURS)
    return current


def otsu(scores: Tensor) -> Tensor:
    """The threshold that leaves the least variance on its two sides: (n,) -> ()."""
    ordered = scores.sort().values
    below = torch.arange(1, len(scores), device=scores.device)
    between = (ordered - ordered.mean()).cumsum(0)[:-1].square() / (below * (len(scores) - below))
    return ((ordered[:-1] + ordered[1:]) / 2).take(between.argmax())


def threshold(scores: Tensor) -> Tensor:
    """The mean of three that fail differently: the classifier's 0, Otsu's, and the middle of the range."""
    return (otsu(scores) + (scores.min() + scores.max()) / 2) / 3
