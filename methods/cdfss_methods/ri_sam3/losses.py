"""The paper's losses, one value for each image: mask logits (B, Q, H, W), targets (B, H, W), score logits (B, Q)."""

import torch
import torch.nn.functional as F
from torch import Tensor


def bce_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """`logits` (B, H, W) is the maximum over queries, whose sigmoid is the paper's reference prediction."""
    return F.binary_cross_entropy_with_logits(logits, targets, reduction="none").mean((1, 2))


def dice_loss(logits: Tensor, targets: Tensor) -> Tensor:
    probs = logits.sigmoid()
    return 1 - (2 * (probs * targets).sum((1, 2)) + 1) / (probs.sum((1, 2)) + targets.sum((1, 2)) + 1)


def soft_iou(masks: Tensor, targets: Tensor) -> Tensor:
    """(B, Q). Detached, or the score losses would reshape the masks."""
    probs, targets = masks.detach().sigmoid(), targets[:, None]
    overlap = (probs * targets).sum((2, 3))
    return overlap / (probs.sum((2, 3)) + targets.sum((2, 3)) - overlap).clamp_min(1e-6)


def quality_loss(scores: Tensor, qualities: Tensor, queries: int) -> Tensor:
    """The mean over that many queries, the worst ones."""
    return F.binary_cross_entropy_with_logits(scores, qualities, reduction="none").topk(queries).values.mean(1)


def ranking_loss(scores: Tensor, qualities: Tensor, margin: float, queries: int) -> Tensor:
    """The query with the best mask must outscore each of the others by `margin`. `queries - 1` of them count."""
    best = torch.arange(scores.shape[1], device=scores.device) == qualities.argmax(1, keepdim=True)
    shortfalls = F.relu(margin - (scores * best).sum(1, keepdim=True) + scores)
    return (shortfalls * ~best).topk(queries - 1).values.mean(1)


def presence_loss(presence: Tensor) -> Tensor:
    """The class is in every reference."""
    return F.softplus(-presence)
