"""Reading every file of a data set once. What was read is kept in the cache until the file changes."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from importlib.resources import files as package_files
from itertools import batched
from pathlib import Path
from typing import Any

from cdfss import Sample
from cdfss.errors import BenchError
from cdfss.images.pages import split_page
from cdfss.utils.console import Progress
from cdfss.utils.files import cache_folder, file_hash, file_stamp, short_hash, write_whole
from cdfss.utils.threads import threaded_map

CHUNK = 16


def stamp(root: Path, sample: Sample) -> str:
    """A text that changes whenever the sample's image or mask does."""
    return " ".join(file_stamp(f"{root}/{split_page(file)[0]}") for file in (sample.mask, sample.image))


def _key(sample: Sample) -> str:
    return f"{sample.image}\n{sample.mask}"


@cache
def _reading_code() -> list[str]:
    """What an earlier release read is never trusted, since it may have read the files differently."""
    folders = (Path(str(package_files(package))) for package in ("cdfss.images", "cdfss_datasets"))
    return [file_hash(file) for folder in folders for file in sorted(folder.rglob("*.py"))]


def read_cached(
    kind: str, root: Path, samples: Sequence[Sample], read: Callable[[Sample], Any], faults: list[str]
) -> dict[Sample, Any]:
    """Return `read(sample)`, a JSON value, by sample. An unreadable one is left out, with a message in `faults`."""
    store = cache_folder() / "indexes" / f"{short_hash([_reading_code(), kind, str(root.resolve())])}.json"
    known: dict[str, Any] = {}  # a stamp and a result, by image and mask
    with suppress(OSError, ValueError):
        known = json.loads(store.read_bytes())
    errors, stale = {}, {}
    for sample in samples:
        try:
            if (now := stamp(root, sample)) != known.get(_key(sample), [""])[0]:
                stale[sample] = now
        except OSError as error:
            errors[sample] = f"Cannot read {error.filename}: {error.strerror}. Restore the file, or remove its name."

    def work(chunk: tuple[Sample, ...]) -> int:
        for sample in chunk:
            try:
                known[_key(sample)] = stale[sample], read(sample)
            except BenchError as error:
                errors[sample] = str(error)
        return len(chunk)

    if stale:
        progress = Progress(quiet=len(stale) < 200)
        try:
            with progress.stage(f"Indexing {root.name}", files=len(stale)):
                for done in threaded_map(work, batched(stale, CHUNK)):
                    progress.advance(files=done)
        finally:  # what was read before an interruption is kept
            with suppress(OSError):  # a read-only cache only costs time
                write_whole(store, json.dumps(dict(known)))
    faults += [errors[sample] for sample in samples if sample in errors]
    return {sample: known[_key(sample)][1] for sample in samples if sample not in errors}
