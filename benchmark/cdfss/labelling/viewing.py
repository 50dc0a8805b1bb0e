"""How `fit` and `segment` look at images: which bands, on which scale, and whole or in tiles."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cdfss.errors import BenchError
from cdfss.images.display import EACH, Display, scale_text
from cdfss.images.reading import read_image
from cdfss.images.survey import MEASURED, Extent, Glance, common_scale, extent, glance, scale_note, unseen_notes
from cdfss.inference.loader import as_tensor
from cdfss.labelling.references import ReferenceSet
from cdfss.labelling.targets import Picture
from cdfss.labelling.tiling import SMALLEST_TILE, Shape, exceeds, median_size, tile_count
from cdfss.store.image_notes import ImageNotes
from cdfss.store.journal import Journal
from cdfss.store.state_file import View
from cdfss.utils.console import Progress
from cdfss.utils.files import short_hash
from cdfss.utils.sequences import evenly_spaced
from cdfss.utils.text import count, some

Bands = str | Sequence[int] | None
ScaleChoice = str | tuple[float, float] | Sequence[tuple[float, float]] | None
CHECKED = 8  # targets whose values are compared with the scale
HINT_ABOVE = 3  # times the references' side
LARGE_REFERENCE = 3000  # pixels a side
FINE = 100  # an object that is narrower than the image's side over this is lost when the image is reduced


@dataclass(frozen=True)
class ViewOptions:
    """What the user asked for."""

    display: Display
    tile: bool
    tile_size: Shape | None

    @classmethod
    def from_arguments(cls, given: Mapping[str, Any]) -> "ViewOptions":
        if (side := given["tile_size"]) is not None and not (isinstance(side, int) and side >= SMALLEST_TILE):
            raise BenchError(f"--tile-size must be a number of pixels, at least {SMALLEST_TILE}.")
        display = Display.parse(given["bands"], given["scale"], given["no_data"])
        return cls(display, bool(given.get("tile") or side), (side, side) if side else None)

    def overrides(self, dataset: str | None) -> dict[str, Any]:
        """The same choices as settings of `folder:`, which reads its own images."""
        return {f"folder.{key}": value for key, value in self.display.options().items() if _is_folder(dataset)}


def viewed(
    classes: Sequence[ReferenceSet], asked: ViewOptions, of_dataset: bool, progress: Progress
) -> list[ReferenceSet]:
    """Give the references of all classes one view, and show their images in it."""
    if of_dataset:  # which has read its images already
        display = classes[0].view.display.updated(asked.display)
    else:
        display = _from_references([path for one in classes for path in one.images], asked.display, progress)
        classes = [_shown_again(one, display) for one in classes] if display != Display() else classes
    references = [reference for one in classes for reference in one.references]
    size = asked.tile_size or median_size([reference.mask.shape for reference in references])
    if not asked.tile_size and max(size) >= LARGE_REFERENCE and _is_fine(references[0].mask.numpy()):
        progress.say(
            f"The references are {size[1]}x{size[0]}, and methods reduce an image to about 1,000 pixels a side, which "
            "loses objects this small. Add --tile-size 512 to work on tiles.",
            "yellow",
        )
    return [replace(one, view=View(display=display, size=size, tiled=asked.tile)) for one in classes]


def view_of_states(views: Mapping[str, View], asked: ViewOptions) -> View:
    """The one view in which all the states, given by name, will see the targets."""
    displays = {name: view.display.updated(asked.display) for name, view in views.items()}
    scaled = next((display for display in displays.values() if display.scale), None)
    # A state that was fitted on 8-bit images has no scale, and can take another's.
    displays = {
        name: one.updated(replace(scaled, bands=(), no_data=None)) if scaled and not one.scale else one
        for name, one in displays.items()
    }
    if len(set(displays.values())) > 1:
        each = "; ".join(f"{name}: {display.options() or 'the defaults'}" for name, display in displays.items())
        raise BenchError(
            f"The states read images differently ({each}). Fit them with the same --bands, --scale and --no-data, "
            "or give those here."
        )
    sizes = [view.size for view in views.values() if view.size]
    size = asked.tile_size or (median_size(sizes) if sizes else None)
    if asked.tile and not size:
        raise BenchError(
            "This state does not record the size of its references. Give it with --tile-size, or fit again."
        )
    tiled = asked.tile or any(view.tiled for view in views.values())
    return View(display=next(iter(displays.values())), size=size, tiled=tiled)


def plan_reading(pictures: Sequence[Picture], view: View, journal: Journal, progress: Progress) -> None:
    """Set each picture's display and tile, and say what the user should know before the work starts."""
    seen: dict[str, Glance] = {}
    for picture in pictures:
        picture.display = view.display
        with suppress(BenchError):  # it is reported when the picture is read
            seen[str(picture.path)] = glance(picture.path, view.display)
    _say_unseen(seen, progress)
    readable = [(picture, seen[str(picture.path)]) for picture in pictures if str(picture.path) in seen]
    for kind in sorted({found.kind for found in seen.values()} - {""}):
        deep = [picture for picture, found in readable if found.kind == kind]
        if view.display.scale:
            _check_scale([picture.path for picture in deep], view.display, progress)
            continue
        display = _from_targets([picture.path for picture in deep], kind, view.display, journal, progress)
        for picture in deep:
            picture.display = display
    if not view.size:
        return
    large = [picture.inner for picture, found in readable if max(found.shape) >= HINT_ABOVE * max(view.size)]
    if large and not view.tiled:
        progress.say(
            f"{count(len(large), 'image is', 'images are')} several times the references' size of "
            f"{view.size[1]}x{view.size[0]} ({some(large, 3)}). If the objects measure as many pixels there as in the "
            "references, add --tile.",
            "yellow",
        )
    for picture, found in readable:
        if view.tiled and exceeds(found.shape, view.size):
            picture.tile, picture.tiles = view.size, tile_count(found.shape, view.size)


def target_display(path: Path, display: Display, journal: Journal) -> Display:
    """The display in which a target of this folder was labelled."""
    kept = ImageNotes.open(journal).scales.get(_scale_key(glance(path, display).kind, display), ())
    return replace(display, scale=display.scale or kept)


def _from_references(paths: Sequence[Path], display: Display, progress: Progress) -> Display:
    """The display, with the references' scale unless it has one."""
    seen = {str(path): glance(path, display) for path in paths}
    _say_unseen(seen, progress)
    deep = [path for path, found in seen.items() if found.kind]
    extents = {} if display.scale else {path: extent(path, display) for path in evenly_spaced(deep, MEASURED)}
    if not (scale := common_scale(extents.values())):
        return display
    progress.say(f"The references' {scale_note(extents, scale)}.")
    return replace(display, scale=scale)


def _from_targets(paths: Sequence[Path], kind: str, display: Display, journal: Journal, progress: Progress) -> Display:
    """The folder keeps this scale, so that images which are added later get it too."""
    notes, key = ImageNotes.open(journal), _scale_key(kind, display)
    extents = {} if key in notes.scales else _extents(evenly_spaced(paths, MEASURED), display)
    if scale := common_scale(extents.values()):
        notes.scales[key] = scale
        notes.save(journal)
    if scale := notes.scales.get(key, ()):
        progress.say(
            f"The references give no scale, so it comes from the targets that hold {kind}: "
            f"{scale_note(extents, scale)}.",
            "yellow",
        )
    return replace(display, scale=scale)


def _check_scale(paths: Sequence[Path], display: Display, progress: Progress) -> None:
    """Targets from another camera, or in other units, may come out all black or all white."""
    if display.scale == EACH or len(display.scale) != 1:
        return
    if not (found := _extents(evenly_spaced(paths, CHECKED), display).values()):
        return
    (black, white), low, high = display.scale[0], min(one.low for one in found), max(one.high for one in found)
    if min(high, white) - max(low, black) < min(high - low, white - black) / 4 or 0 < (high - low) * 64 < white - black:
        progress.say(
            f"The targets' values lie in {scale_text(((low, high),))}, of which the scale {scale_text(display.scale)} "
            "shows little. If they are in other units than the references, give their own with --scale.",
            "yellow",
        )


def _extents(paths: Sequence[Path], display: Display) -> dict[str, Extent]:
    found = {}
    for path in paths:
        with suppress(BenchError):  # it is reported when the picture is read
            found[str(path)] = extent(path, display)
    return {path: one for path, one in found.items() if one}


def _scale_key(kind: str, display: Display) -> str:
    return f"{kind} {short_hash([display.bands, display.no_data])}"


def _shown_again(examples: ReferenceSet, display: Display) -> ReferenceSet:
    images = (as_tensor(read_image(path, display=display)) for path in examples.images)
    return replace(examples, references=[replace(one, image=next(images)) for one in examples.references])


def _say_unseen(seen: Mapping[str, Glance], progress: Progress) -> None:
    for note in unseen_notes(seen):
        progress.say(f"{note[0].upper()}{note[1:]}.", "yellow")


def _is_fine(mask: np.ndarray) -> bool:
    """Whether the marked runs along the rows are short, on average."""
    runs = np.count_nonzero(mask[:, 1:] > mask[:, :-1]) + np.count_nonzero(mask[:, 0])
    return bool(np.count_nonzero(mask) * FINE < runs * max(mask.shape))


def _is_folder(dataset: str | None) -> bool:
    return bool(dataset and dataset.startswith("folder:"))
