"""Matching patches both ways, and drawing prompts from the matches."""

from contextlib import suppress
from itertools import combinations

import numpy as np
from scipy.cluster.vq import ClusterError, kmeans2
from scipy.optimize import linear_sum_assignment

from cdfss_methods.matcher.presets import Preset

FEW_MATCHES = 40  # of more than this, the better half is kept
FEW_POINTS = 8  # of no more than this, every subset is tried


def matched_patches(similarity: np.ndarray, inside: np.ndarray) -> tuple[np.ndarray, bool]:
    """The target patches that the class's patches are assigned to, and that are assigned back into the class.

    `similarity` is (reference patches, target patches). Where no match holds both ways, the forward ones are
    used, and the second result is False.
    """
    forward = similarity[inside]
    rows, patches = linear_sum_assignment(forward, maximize=True)
    strengths = forward[rows, patches]
    returns = inside[linear_sum_assignment(similarity.T[patches], maximize=True)[1]]
    if mutual := bool(returns.any()):
        patches, strengths = patches[returns], strengths[returns]
    if len(patches) > FEW_MATCHES:
        patches = patches[np.argsort(-strengths)[: len(patches) // 2]]
    return np.sort(patches), mutual


def draw_prompts(points: np.ndarray, preset: Preset, rng: np.random.Generator) -> list[np.ndarray]:
    """Subsets of (N, 2) pixels, as one (prompts, size, 2) array for each size."""
    if preset.centres:
        points = _centres(points, preset.centres, rng)
    count = len(points)
    sizes = sorted({min(size, count) for size in preset.sizes})
    if count <= FEW_POINTS:
        return [points[np.array(list(combinations(range(count), size)))] for size in sizes]
    return [points[rng.random((preset.draws, count)).argsort()[:, :size]] for size in sizes]


def _centres(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    if len(points) <= count:
        return points
    while True:
        with suppress(ClusterError):  # a cluster fell empty, which is rare, so start again
            return kmeans2(points.astype(float), count, 100, minit="++", missing="raise", seed=rng)[0].astype(int)
