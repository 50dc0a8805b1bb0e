"""Keeping each mask with its picture. A picture is known by its contents, wherever it has moved to."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import batched, count, product
from pathlib import Path

from cdfss.errors import BenchError
from cdfss.images.pages import file_of, split_page
from cdfss.labelling.targets import Picture, name_pictures
from cdfss.store.journal import Journal, JournalEntry, mask_and_overlay
from cdfss.utils.console import Progress
from cdfss.utils.files import file_hash, stays_inside
from cdfss.utils.text import some
from cdfss.utils.threads import threaded_map

ASIDE = "unlisted"


def match_masks(
    pictures: Sequence[Picture], folders: Sequence[Path], journal: Journal, progress: Progress
) -> tuple[set[str], set[str]]:
    """Name the pictures, and move each existing mask to its picture's name.

    A mask whose picture is gone moves to `unlisted/` if the picture lay in one of `folders`, or if its name is needed.
    Returns the names of all the pictures that are there, of earlier calls too, and the names that lost their masks.
    """
    paths = {entry.source: journal.out / entry.source for entry in journal.entries.values() if entry.source}
    contents = _contents(paths | {picture.source: picture.path for picture in pictures}, progress)
    for entry in list(journal.entries.values()):
        if not entry.content:  # version 1 knew a picture by its path alone
            journal.update(entry, content=contents.get(entry.source, ""))
    for picture in pictures:
        picture.content = contents[picture.source]
    asked = {picture.source for picture in pictures}
    earlier, candidates = {}, []
    for entry in journal.entries.values():
        is_there = bool(entry.content) and contents.get(entry.source) == entry.content
        is_there &= f"{entry.source}#1" not in asked  # release 0.1.0 gave a stack one mask, which is its first page's
        if is_there or entry.source in asked:
            earlier[entry.source] = entry.name
        if entry.source in asked or not is_there:
            candidates.append(entry)
    name_pictures(pictures, earlier)
    names = {*earlier.values(), *(picture.name for picture in pictures)}
    owners = _owners(candidates, pictures, journal)

    # All that must move goes aside first, so that two masks can trade names.
    taken = {name.casefold() for name in names}
    held, displaced, corrections = [], set(), []
    for entry in candidates:
        owner = owners.get(entry.name)
        if not (owner and owner.name == entry.name):
            deleted = entry.source and stays_inside(journal.out / entry.source, *folders)
            if entry.name.casefold() in taken or deleted:
                displaced.add(entry.name)
                entry = journal.update(entry, name=_name_aside(entry.name, taken, journal), source="")
                if not owner and journal.is_reviewed(entry):
                    corrections.append(entry.mask)
        if owner:
            held.append((entry, owner))
    for entry, owner in held:
        with suppress(BenchError):  # another file has the name, which is reported when the picture is labelled
            journal.update(entry, name=owner.name, source=owner.source, path=str(owner.path), inner=owner.inner)
    if corrections:
        progress.say(f"Corrected masks whose image is gone or has changed are kept as {some(corrections)}.", "yellow")
    return names, displaced


def _contents(paths: Mapping[str, Path], progress: Progress) -> dict[str, str]:
    """The hash of each picture's file. A page after the first adds its number."""

    @cache
    def whole(file: Path) -> str:
        with suppress(OSError, ValueError):
            return file_hash(file)[:32] if file.is_file() else ""
        return ""

    def digest(path: Path) -> str:
        content, page = whole(file_of(path)), split_page(path)[1] or 1
        return f"{content}#{page}" if content and page > 1 else content

    digests: list[str] = []
    with progress.stage("Checking", images=len(paths)):
        for batch in threaded_map(lambda batch: list(map(digest, batch)), batched(paths.values(), 32)):
            digests += batch
            progress.advance(images=len(batch))
    return dict(zip(paths, digests, strict=True))


def _owners(entries: Sequence[JournalEntry], pictures: Sequence[Picture], journal: Journal) -> dict[str, Picture]:
    """The picture of each entry, by the entry's name.

    Where copies of a picture compete, corrections are placed first, and a mask prefers the copy at its own path.
    """
    corrected = {entry.name for entry in entries if journal.is_reviewed(entry)}
    owners: dict[str, Picture] = {}
    for is_corrected, place in product((True, False), ("source", "inner", "anywhere")):
        served = {picture.source for picture in owners.values()}
        waiting: dict[tuple[str, str], deque[Picture]] = defaultdict(deque)
        for picture in pictures:
            if picture.source not in served and picture.content:
                waiting[picture.content, getattr(picture, place, "")].append(picture)
        for entry in entries:
            wanted = entry.name not in owners and (entry.name in corrected) == is_corrected
            if wanted and (copies := waiting.get((entry.content, getattr(entry, place, "")))):
                owners[entry.name] = copies.popleft()
    return owners


def _name_aside(name: str, taken: set[str], journal: Journal) -> str:
    def is_free(candidate: str) -> bool:
        exists = any(journal.file(file).exists() for file in mask_and_overlay(candidate))
        return not (exists or candidate in journal.entries or candidate.casefold() in taken)

    return next(filter(is_free, (f"{ASIDE}/{name}" + (f"-{number}" if number > 1 else "") for number in count(1))))
