"""Looking over a set of images: the one scale that its deep images share, and what is not shown of them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cdfss.errors import BenchError
from cdfss.images.decoding import open_page
from cdfss.images.display import Display, Scale, scale_text
from cdfss.images.formats.faults import explained
from cdfss.images.formats.raster import ALL
from cdfss.images.pages import PathLike, file_of
from cdfss.utils.sequences import evenly_spaced
from cdfss.utils.text import some

KINDS = ("floats", "integers")
MEASURED = 64  # images, spread evenly over the set
OUTLIERS = 0.001  # the share of an image's pixels that may lie beyond each end of the scale
BLOCK, BLOCKS = 256, 16  # of a tall image, so many runs of so many rows are measured
NARROW = 1 / 4  # values that fill less of their usual range than this are stretched
FLAT = 1 / 15  # of a scale: a 12-bit image among 16-bit ones fills less


class Glance(NamedTuple):
    """What the header says about one image. These are JSON values, so that a data set can keep them."""

    kind: str  # of the values, if they need the common scale: "integers" or "floats"
    series: str  # equal for files that are slices of one volume
    unseen: str  # what is not shown of it, and how to change that
    shape: Sequence[int]


class Extent(NamedTuple):
    """The values of one image without its outliers, or else the window that it declares."""

    low: float
    high: float
    kind: str  # "integers", "floats" or "window"


def glance(path: PathLike, display: Display) -> Glance:
    raster, index = open_page(path)
    page, unseen = raster.pages[index], []
    if (shown := len(display.shown_bands(page, path))) < page.bands and not display.bands:
        first = ",".join(str(band + 1) for band in range(shown))
        unseen.append(f"of {page.bands} bands only {first} {'are' if shown > 1 else 'is'} used (OPTION chooses)")
    if raster.left_out:
        unseen.append(f"the slide's side pictures are left out ({', '.join(raster.left_out).lower()})")
    kind = "" if not display.shares_scale(page) else "floats" if page.dtype.kind == "f" else "integers"
    return Glance(kind, raster.series, " and ".join(unseen), page.upright_shape)


def unseen_notes(glances: Mapping[str, Glance], option: str = "--bands") -> list[str]:
    """A phrase for each way in which images are not shown whole."""
    files: dict[str, dict[str, None]] = {}
    for path, seen in glances.items():
        if seen.unseen:
            files.setdefault(seen.unseen.replace("OPTION", option), {})[file_of(path).name] = None
    return [f"in {some(list(names), 3)}, {what}" for what, names in files.items()]


def extent(path: PathLike, display: Display) -> Extent | None:
    """None if the image has no data, or turns out to have 8 bits."""
    raster, index = open_page(path)
    if (page := raster.pages[index]).window:
        return Extent(*page.window, "window")
    bands, known, runs = display.shown_bands(page, path), [], [ALL]
    if raster.reads_rows:
        runs = [slice(top, top + BLOCK) for top in evenly_spaced(range(0, page.shape[0], BLOCK), BLOCKS)]
    for rows in runs:
        with explained(path):
            values = raster.values(index, bands, rows)[:, :: 1 + page.shape[1] // 1024]
        missing = display.missing(values, page)
        known.append(values.flatten() if missing is None else values[~missing])
    if not (values := np.concatenate(known)).size or values.dtype == np.uint8:
        return None
    low, high = np.quantile(values, (OUTLIERS, 1 - OUTLIERS), method="nearest")
    return Extent(float(low), float(high), "floats" if values.dtype.kind == "f" else "integers")


def common_scale(extents: Iterable[Extent | None], option: str = "--scale ") -> Scale:
    """The commonest window. With none, the usual range of such values if they fill it well, or else their own."""
    found = [one for one in extents if one]
    if windows := Counter((low, high) for low, high, kind in found if kind == "window"):
        return (windows.most_common(1)[0][0],)
    if not found:
        return ()
    floats, integers = (max((one.high for one in found if one.kind == kind), default=0) for kind in KINDS)
    if 0 < floats <= 1 < integers:
        raise BenchError(
            f"Some images hold floats up to 1, and others integers up to {integers:.0f}, so one scale cannot show them "
            f"all. Save them alike, or give each its own scale with {option}each."
        )
    low, high = min(one.low for one in found), max(one.high for one in found)
    tops = (1, 255) if any(one.kind == "floats" for one in found) else (255, 1023, 4095, 16383, 65535)
    top = next((top for top in tops if low >= 0 and high <= top), None)
    if top and (high - low >= NARROW * top or high == low):
        return ((0.0, float(top)),)
    return ((low, high if high > low else low + abs(low) + 1),)


def scale_note(extents: Mapping[str, Extent | None], scale: Scale, option: str = "--scale ") -> str:
    """A phrase that gives the common scale, and names the images which it leaves nearly blank."""
    ((black, white),) = scale
    note = f"images deeper than 8 bits share the scale {scale_text(scale)} ({option}LOW..HIGH sets another)"
    if flat := [
        Path(path).name for path, one in extents.items() if one and one.high - one.low < FLAT * (white - black)
    ]:
        note += f"; it leaves {some(flat, 3)} nearly blank, so if they come from another camera, add {option}each"
    return note
