"""How a folder's images are shown, and which of them are slices of one volume."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from cdfss import Sample, Scan
from cdfss.images.display import Display
from cdfss.images.pages import file_of, page_names, split_page
from cdfss.images.reading import paired_pages
from cdfss.images.survey import MEASURED, Extent, Glance, common_scale, extent, glance, scale_note, unseen_notes
from cdfss.utils.files import file_hash
from cdfss.utils.sequences import evenly_spaced
from cdfss_datasets.common.index_cache import read_cached
from cdfss_datasets.folder.settings import FolderSettings

SCALE_OPTION = "--set folder.scale="


def by_page(root: Path, samples: Sequence[Sample], faults: list[str]) -> list[Sample]:
    """Replace each pair of stacks with its pairs of pages."""

    def pages(sample: Sample) -> int:
        return len(paired_pages(root / sample.image, root / sample.mask))

    return [
        Sample(image, mask)
        for sample, count in read_cached("pages", root, samples, pages, faults).items()
        for image, mask in zip(page_names(sample.image, count), page_names(sample.mask, count), strict=True)
    ]


def survey(
    found: Scan, root: Path, samples: Sequence[Sample], settings: FolderSettings
) -> tuple[Display, dict[str, str]]:
    """The display that all the images share, and the volume of each image that is to be kept apart from its others."""
    display = Display.parse(settings.bands, settings.scale, settings.no_data)
    images = [Sample(image, image) for image in sorted({sample.image for sample in samples})]
    read = read_cached(f"glances {display}", root, images, lambda one: glance(root / one.image, display), found.faults)
    seen = {sample.image: Glance(*values) for sample, values in read.items()}
    found.notes += unseen_notes(seen, "--set folder.bands")
    if (deep := [Sample(image, image) for image in seen if seen[image].kind]) and not display.scale:
        chosen = evenly_spaced(deep, MEASURED)
        measured = read_cached(
            f"extents {display}", root, chosen, lambda one: extent(root / one.image, display), found.faults
        )
        extents = {sample.image: Extent(*values) for sample, values in measured.items() if values}
        if scale := common_scale(extents.values(), SCALE_OPTION):
            display = replace(display, scale=scale)
            found.labels.append({"scale": scale})
            found.notes.append(scale_note(extents, scale, SCALE_OPTION))
    contents = cache(lambda file: file_hash(root / file))  # so that a copy of a volume counts as that volume
    volumes = {
        image: glanced.series or (contents(file_of(image)) if split_page(image)[1] else image)
        for image, glanced in seen.items()
    }
    if len(volumes) > 1 and len(set(volumes.values())) == 1:
        found.notes.append(
            "all the images are slices of one volume, so references and targets are neighbours, and the scores are "
            "higher than a new volume would get"
        )
        return display, {}
    return display, volumes if len(set(volumes.values())) < len(volumes) else {}
