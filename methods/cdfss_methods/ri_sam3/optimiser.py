"""Adam for a few independent leaves, each with a loss of its own."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

WARM_UP = 5  # steps; Adam's first ones move every value by the whole rate

Evaluate = Callable[[Sequence[Tensor]], tuple[Tensor, list[Tensor]]]  # leaves -> (a loss each, a gradient each)


@dataclass(frozen=True)
class Descent:
    leaves: list[Tensor]
    curves: list[list[float]]  # for each leaf, the loss before each step and after the last


def descend(
    evaluate: Evaluate, start: Sequence[Tensor], rates: Sequence[float], steps: int, keep_best: bool
) -> Descent:
    """With `keep_best`, each leaf comes back as it was at its own lowest loss, which may be at the start."""
    leaves = [leaf.detach().clone() for leaf in start]
    groups = [{"params": [leaf], "lr": rate} for leaf, rate in zip(leaves, rates, strict=True)]
    adam = torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True)
    kept, curves = list(start), [list[float]() for _ in leaves]
    for step in range(steps + 1 if steps else 0):
        losses, gradients = evaluate(leaves)
        pace = min(1, (step + 1) / WARM_UP) * (1 + math.cos(math.pi * step / steps)) / 2
        for index, (leaf, loss, gradient) in enumerate(zip(leaves, losses.tolist(), gradients, strict=True)):
            if not keep_best or loss < min(curves[index], default=math.inf):
                kept[index] = leaf.clone()
            curves[index].append(loss)
            # Unit length is clipping with no threshold to choose, so it suits a model of any scale.
            leaf.grad = (gradient / gradient.norm().clamp_min(1e-12)).contiguous()
            adam.param_groups[index]["lr"] = rates[index] * pace
        adam.step()
    return Descent(kept, curves)
