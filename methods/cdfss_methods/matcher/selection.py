"""Scoring proposals by optimal transport, purity and coverage, and choosing those to merge."""

import numpy as np
import ot

from cdfss_methods.matcher.presets import Preset

LEAST_SHARE = 0.7  # of the best score
MOST_DISTANCE = 0.33  # a distance is 1 − score
MOST_GAP = 0.1  # to the least distance, as a share of the greatest


def select(
    cost: np.ndarray, cells: np.ndarray, hits: np.ndarray, preset: Preset, count: int
) -> tuple[np.ndarray, float]:
    """At most `count` proposals to merge, and the best one's score.

    `cost` is (the class's reference patches, target patches). `cells` (M, target patches) says which patches each
    proposal touches, and `hits` (M, matched points) which points it holds.
    """
    cells = cells | ~cells.any(1, keepdims=True)  # an empty proposal is scored as the whole image
    purity, coverage = hits.sum(1) / cells.sum(1), hits.mean(1)
    kept = np.arange(len(cells))
    for measure, least in ((coverage, preset.least_coverage), (purity, preset.least_purity)):
        kept = kept[measure[kept] >= min(least, measure[kept].max())]
    bonus = (1 - preset.transport_weight) * purity * (coverage if preset.times_coverage else 1)
    # Merging by distance needs the worst score too.
    order, scores = best(cost, cells[kept], bonus[kept], preset.transport_weight, len(kept) if preset.dense else count)
    if preset.dense:
        distances = 1 - scores
        good = (distances < MOST_DISTANCE) & (distances - distances[0] < MOST_GAP * (distances[-1] + 1e-6))
    else:
        good = scores > LEAST_SHARE * scores[0]
    good[0] = True
    return kept[order[good][:count]], float(scores[0])


def best(
    cost: np.ndarray, cells: np.ndarray, bonus: np.ndarray, weight: float, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The `count` highest of weight · (1 − earth mover's distance) + bonus, in order: their positions and values.

    The result is exact, though few problems are solved. All have the same sources, so one's dual solution gives a
    lower bound on every other's distance, and a close one for proposals that look alike.
    """
    cost = cost.astype(np.float64)
    shares = cells / cells.sum(1, keepdims=True)
    distances = shares @ cost.min(0)  # lower bounds, until solved
    solved = np.zeros(len(cells), bool)
    while True:
        scores = weight * (1 - distances) + bonus
        leaders = np.argsort(-scores, kind="stable")[:count]
        if solved[leaders].all():
            return leaders, scores[leaders]
        own = cells[leaders[solved[leaders].argmin()]]
        log = ot.emd([], [], np.ascontiguousarray(cost[:, own]), numItermax=10**9, log=True)[1]
        bounds = log["u"].mean() + shares @ (cost - log["u"][:, None]).min(0)
        distances = np.where(solved, distances, np.maximum(distances, bounds))
        alike = (cells == own).all(1)
        distances[alike], solved[alike] = log["cost"], True
