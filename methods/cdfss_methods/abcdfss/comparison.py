"""From adapted features to a mask: attention onto the references' masks, then Otsu's threshold."""

import torch
from torch import Tensor

LEAST_LEVEL = 12  # the lowest 5% of the range has no say in the threshold


def affinity(target: Tensor, references: Tensor, masks: Tensor) -> Tensor:
    """How much of each place's attention falls on the class: (L, C, h, w), (L, C, K, h, w), (K, h, w) -> (L, h, w)."""
    queries, keys = target.flatten(2).mT / target.shape[1] ** 0.5, references.flatten(2)
    # A block at a time: at five shots, one table holds 31 million numbers.
    maps = [(query @ key).softmax(1) @ masks.flatten() for query, key in zip(queries, keys, strict=True)]
    return torch.stack(maps).unflatten(1, target.shape[2:])


def binarised(scores: Tensor) -> Tensor:
    """Cut a map at Otsu's threshold over 256 levels, or at its mean if that is higher."""
    low, high = scores.aminmax()
    if low == high:
        return torch.zeros_like(scores, dtype=torch.bool)
    counts = ((scores - low) / (high - low) * 255).long().flatten().bincount(minlength=256).double()
    counts[:LEAST_LEVEL] = 0
    below, mass = counts.cumsum(0), (counts * torch.arange(256, device=scores.device)).cumsum(0)
    between = (mass[-1] * below - mass * below[-1]) ** 2 / (below * (below[-1] - below))
    level = between.nan_to_num(0).argmax()
    return scores > torch.maximum(low + level / 255 * (high - low), scores.mean())
