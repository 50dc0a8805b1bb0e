"""From one prediction for each class to the labels of an image."""

from collections.abc import Sequence

import numpy as np
import torch.nn.functional as F

from cdfss.core.method import Prediction
from cdfss.images.resize import resize_nearest


def label_map(predictions: Sequence[Prediction], shape: tuple[int, ...]) -> np.ndarray:
    """(H, W) uint8: 0, or a class's number from 1.

    A pixel that several classes claim goes to the most probable one. Unless they all give probabilities, the higher
    score wins, and then the earlier class.
    """
    labels = np.zeros(shape, np.uint8)
    present = [(number, found) for number, found in enumerate(predictions, 1) if not found.fell_back]
    by_pixel = len(present) > 1 and all(found.probabilities is not None for _, found in present)
    best = np.zeros(shape if by_pixel else (), np.float32)
    for number, found in sorted(present, key=lambda pair: (pair[1].score or 0, -pair[0])):
        wins = resize_nearest(found.mask.numpy(), shape)
        if by_pixel and found.probabilities is not None:
            chances = F.interpolate(found.probabilities[None, None].float(), shape, mode="bilinear")[0, 0].numpy()
            wins = wins & (chances >= best)
            np.copyto(best, chances, where=wins)
        np.copyto(labels, np.uint8(number), where=wins)
    return labels


def claimed_and_won(predictions: Sequence[Prediction], labels: np.ndarray) -> np.ndarray:
    """(classes, 2): the share of the image in each class's own mask, and its share in the label map."""
    claimed = [0 if one.fell_back else np.count_nonzero(one.mask.numpy()) / one.mask.numel() for one in predictions]
    return np.array([(own, np.count_nonzero(labels == n) / labels.size) for n, own in enumerate(claimed, 1)])
