"""Labelling a large image in overlapping tiles, and cutting large references into tiles of the same size."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import batched, product
from statistics import fmean

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cdfss.core.method import Prediction, Reference
from cdfss.images.decoding import header, open_page
from cdfss.images.display import Display
from cdfss.images.pages import PathLike
from cdfss.images.reading import read_with_gaps
from cdfss.images.resize import resize_nearest
from cdfss.inference.label_maps import claimed_and_won, label_map
from cdfss.inference.loader import as_tensor
from cdfss.labelling.doubt import doubt
from cdfss.utils.console import Progress
from cdfss.utils.sequences import evenly_spaced

Shape = tuple[int, int]  # (H, W)
OVERLAP = 1 / 4  # of a tile's side, at least
SLACK = 1.25  # an image up to this many times a tile's size is taken whole
SMALLEST_TILE = 32
REDUCED_SIDE = 2048
REFERENCE_TILES = 16  # shared among a class's large references, each of which gives one at least
Rows = tuple[np.ndarray, np.ndarray | None]  # (rows, W, 3) uint8, and the pixels that have no data


@dataclass(frozen=True)
class Answer:
    """What is written for one target."""

    labels: np.ndarray  # (H, W) uint8
    image: np.ndarray  # (h, w, 3) uint8; a scene's is reduced
    scores: list[float | None]  # by class
    doubt: float | None
    claims: np.ndarray  # see `claimed_and_won`


def exceeds(shape: Sequence[int], tile: Shape) -> bool:
    return max(shape) > SLACK * max(tile)


def tile_count(shape: Sequence[int], tile: Shape) -> int:
    return math.prod(len(_starts(length, min(side, length), OVERLAP)) for length, side in zip(shape, tile, strict=True))


def label_scene(
    path: PathLike,
    display: Display,
    tile: Shape,
    predict: Callable[[list[Tensor]], Sequence[Sequence[Prediction]]],
    classes: int,
    batch_size: int,
    progress: Progress,
) -> Answer:
    """Label one row of tiles at a time. `predict` gives each tile a prediction for each class."""
    (height, width), read = header(path)[0], _row_reader(path, display)
    tall, wide = min(tile[0], height), min(tile[1], width)
    rows, columns = _weights(height, tall), _weights(width, wide)
    labels, blend = np.zeros((height, width), np.uint8), torch.zeros(classes, tall, width)
    step, reduced = math.ceil(max(height, width) / REDUCED_SIDE), []
    scores: list[float | None] = [None] * classes
    doubts, claims = [], np.zeros((classes, 2))
    for top, end in zip(rows, [*rows, height][1:], strict=True):
        image, gaps = read(slice(top, top + tall))
        filled = [left for left in columns if gaps is None or not gaps[:, left : left + wide].all()]
        progress.advance(tiles=len(columns) - len(filled))
        for lefts in batched(filled, batch_size):
            tiles = [as_tensor(image[:, left : left + wide]) for left in lefts]
            for left, predictions in zip(lefts, predict(tiles), strict=True):
                weight = torch.outer(rows[top], columns[left])
                for index, found in enumerate(predictions):
                    blend[index, :, left : left + wide] += weight * _chances(found, (tall, wide))
                    if found.score is not None:
                        scores[index] = max(found.score, scores[index] or 0)
                if (own := doubt(predictions)) is not None:
                    doubts.append(own)
            progress.advance(tiles=len(lefts))
        done = end - top  # no later tile reaches these rows
        blended = [
            Prediction(chances > 0.5, score, probabilities=chances)
            for chances, score in zip(blend[:, :done], scores, strict=True)
        ]
        labels[top:end] = label_map(blended, (done, width))
        claims += claimed_and_won(blended, labels[top:end]) * done / height
        if gaps is not None:
            labels[top:end][gaps[:done]] = 0
        reduced.append(image[-top % step : done : step, ::step].copy())
        blend = F.pad(blend[:, done:], (0, 0, 0, done))
    return Answer(labels, np.concatenate(reduced), scores, fmean(doubts) if doubts else None, claims)


def median_size(shapes: Sequence[Sequence[int]]) -> Shape:
    height, width = sorted(shapes, key=math.prod)[(len(shapes) - 1) // 2]
    return max(height, SMALLEST_TILE), max(width, SMALLEST_TILE)


def cut_references(references: Sequence[Reference], tile: Shape) -> list[Reference]:
    """Replace each large reference with tiles that show the class. A negative one gives tiles from all over."""
    each = max(1, REFERENCE_TILES // len(references))
    cut = []
    for reference in references:
        if not exceeds(reference.mask.shape, tile):
            cut.append(reference)
            continue
        runs = (
            [slice(start, start + side) for start in _starts(length, min(side, length), 0)]
            for length, side in zip(reference.mask.shape, tile, strict=True)
        )
        boxes = list(product(*runs))
        shown = [box for box in boxes if reference.mask[box].any()] or boxes
        cut += [
            Reference(reference.image[:, rows, columns].clone(), reference.mask[rows, columns].clone())
            for rows, columns in evenly_spaced(shown, each)
        ]
    return cut


def _row_reader(path: PathLike, display: Display) -> Callable[[slice], Rows]:
    raster, index = open_page(path)
    page = raster.pages[index]
    has_own_scale = page.deep and not (display.scale and display.shares_scale(page))
    if raster.reads_rows and page.orientation == 1 and not has_own_scale:
        return lambda rows: read_with_gaps(path, display, rows)
    image, gaps = read_with_gaps(path, display)
    return lambda rows: (image[rows], None if gaps is None else gaps[rows])


def _starts(length: int, side: int, overlap: float) -> list[int]:
    """Evenly spaced, with the first and last tiles flush with the edges."""
    steps = math.ceil((length - side) / (side * (1 - overlap)))
    return [round((length - side) * step / (steps or 1)) for step in range(steps + 1)]


def _weights(length: int, side: int) -> dict[int, Tensor]:
    """Each tile's weights along one axis, by its start. They fade out towards its edges, and sum to 1 everywhere."""
    fade, starts = torch.hann_window(side + 2, periodic=False)[1:-1].clamp_min(1e-6), _starts(length, side, OVERLAP)
    total = torch.zeros(length)
    for start in starts:
        total[start : start + side] += fade
    return {start: fade / total[start : start + side] for start in starts}


def _chances(found: Prediction, shape: Shape) -> Tensor:
    if found.fell_back or not found.mask.any():
        return torch.zeros(shape)
    inside = torch.tensor(resize_nearest(found.mask.numpy(), shape))
    if found.probabilities is None:
        return inside.float()
    chances = F.interpolate(found.probabilities[None, None].float(), shape, mode="bilinear")[0, 0]
    # The mask has the last word, since a method may have refined it after it made the probabilities.
    return torch.where(inside, chances.clamp_min(0.51), chances.clamp_max(0.49))
