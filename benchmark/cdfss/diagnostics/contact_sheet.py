"""A contact sheet: a few samples of each class, with the label drawn over the image."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from cdfss.core.dataset import Dataset
from cdfss.core.samples import IGNORE, Sample
from cdfss.images.overlay import overlay
from cdfss.images.resize import resize_nearest
from cdfss.utils.files import replacing
from cdfss.utils.sequences import evenly_spaced
from cdfss.utils.text import percentage

COLUMNS, CELLS = 6, 60
SIDE, CAPTION, GAP, HEADING = 220, 51, 8, 26  # pixels
MARK, UNLABELLED = (255, 0, 200), (255, 255, 255)
OPACITY = 0.6  # enough to show at a glance which side of an outline is marked
KEY = "The class is filled in pink. Areas that are not scored are white."


def chosen(pools: Mapping[str, Sequence[Sample]]) -> dict[str, list[Sample]]:
    """Evenly spaced samples: whole rows for each class where they fit, and otherwise fewer of more classes."""
    names = evenly_spaced([name for name, pool in pools.items() if pool], CELLS)
    per_class = max(count for count in (1, 2, 3, COLUMNS, 3 * COLUMNS) if count * len(names) <= CELLS)
    return {name: evenly_spaced(pools[name], per_class) for name in names}


def marked_share(label: np.ndarray) -> float:
    return np.count_nonzero(label == 1) / max(label.size, 1)


def draw_sheet(dataset: Dataset, shown: Mapping[str, Sequence[Sample]], path: Path) -> None:
    cells = [(category, sample) for category, pool in shown.items() for sample in pool]
    columns, rows = max(1, min(COLUMNS, len(cells))), -(-len(cells) // COLUMNS)
    sheet = Image.new("RGB", (columns * (SIDE + GAP) + GAP, HEADING + rows * (SIDE + CAPTION + GAP)), "white")
    # Pillow's own font has no accented letters.
    font = ImageFont.truetype(str(files("matplotlib") / "mpl-data/fonts/ttf/DejaVuSans.ttf"), 12)
    phrases, pen = {category.name: category.phrase for category in dataset.index}, ImageDraw.Draw(sheet)
    pen.text((GAP, 6), KEY, MARK, font)
    for position, (category, sample) in enumerate(cells):
        left = GAP + position % COLUMNS * (SIDE + GAP)
        top = HEADING + position // COLUMNS * (SIDE + CAPTION + GAP)
        cell = _cell(dataset.image(sample), label := dataset.label(sample, category))
        sheet.paste(cell, (left + (SIDE - cell.width) // 2, top + SIDE - cell.height))
        captions = (
            (phrases[category], "black"),
            (f"{percentage(marked_share(label))} marked", "black"),
            (PurePosixPath(sample.image).name, "dimgrey"),
        )
        for line, (text, colour) in enumerate(captions):
            text = " ".join(text.split())[:80]
            while pen.textlength(text, font) > SIDE:
                text = text[:-2] + "…"
            pen.text((left + SIDE // 2, top + SIDE + 3 + 15 * line), text, colour, font, anchor="ma")
    with replacing(path) as scratch:
        sheet.save(scratch, "PNG", compress_level=1)


def _cell(pixels: np.ndarray, label: np.ndarray) -> Image.Image:
    picture = ImageOps.contain(Image.fromarray(pixels), (SIDE, SIDE))
    small = resize_nearest(label, picture.size[::-1])
    return overlay(np.asarray(picture), np.select([small == 1, small == IGNORE], [2, 1]), [UNLABELLED, MARK], OPACITY)
