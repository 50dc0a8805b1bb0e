"""`cdfss.segment`: label files and folders, continuing where an earlier call stopped."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cdfss.config import RuntimeOptions, given
from cdfss.errors import BenchError
from cdfss.files import file_hash, short_hash
from cdfss.labelling import fitting, outputs
from cdfss.labelling.fitting import Examples, Paths, as_paths
from cdfss.labelling.journal import Journal
from cdfss.labelling.naming import Picture, find_pictures, name_pictures
from cdfss.labelling.streaming import Order, Stream
from cdfss.memo import content_key
from cdfss.method import Method
from cdfss.plan import Contender
from cdfss.progress import Progress
from cdfss.states import Fitted

SCORES, COCO = "scores.csv", "coco.json"
States = Fitted | Path | str | Iterable[Fitted | Path | str]


@dataclass(frozen=True)
class Labelled:
    out: Path
    classes: list[str]
    masks: dict[Path, Path]  # by target, for each that has one
    new: int  # how many of those this call made
    absent: int  # how many are empty
    failed: dict[str, str]  # why, by target


@dataclass(frozen=True)
class Labeller:
    """The classes to find. Nothing is loaded until there is work."""

    classes: list[str]
    makers: list[Contender]
    identity: list[Any]  # all that the masks depend on, besides the makers and the targets
    inputs: list[Path]
    load: Callable[[], list[tuple[Fitted, Method]]]


def segment(
    targets: Paths,
    out: Path | str,
    *,
    state: States = (),
    method: str | type[Method] | None = None,
    images: Paths = (),
    masks: Paths = (),
    category: str | None = None,
    label: str | int | None = None,
    seed: int = 0,
    overlays: bool = False,
    coco: bool = False,
    quiet: bool = False,
    **options: Any,
) -> Labelled:
    """Write a mask for each target file, and each image in a target folder, from states or from references."""
    progress, asked = Progress(quiet), RuntimeOptions.parse(given(**options), "segment")
    states = [state] if isinstance(state, Fitted | Path | str) else list(state)
    target_paths, image_paths, mask_paths = as_paths(targets), as_paths(images), as_paths(masks)
    journal = Journal(Path(out).expanduser())
    if journal.out.is_file():
        raise BenchError(f"{journal.out} is a file. Name a folder with --out.")
    journal.read()
    pictures = find_pictures(target_paths, journal.out, journal.hashes)
    if states and not (image_paths or mask_paths or category or label is not None):
        labeller = _from_states(states, method, asked)
    elif method and not states:
        examples = Examples(
            Examples.pair(image_paths, mask_paths), category or "", None if label is None else str(label), seed
        )
        labeller = _from_examples(fitting.choose(method, asked), examples, progress)
    else:
        raise BenchError("Give either --state FILE, or --method with --image and --mask.")
    journal.inputs = {path.resolve() for path in (*labeller.inputs, *(each.path for each in pictures))}
    job = short_hash([[each.info.fingerprint for each in labeller.makers], labeller.identity])
    if labeller.makers[0].info.random_weights:
        progress.say("With random weights, the masks mean nothing.", "yellow")
    with journal.held():
        for name in (SCORES, COCO)[: 1 + coco]:
            journal.check_free(name)
        orders = _orders(pictures, journal, job, overlays)
        failed = _label(labeller, orders, journal, asked, progress) if orders else {}
        _write_tables(journal, job, labeller.classes, failed, coco)
    done = {each.path: journal.done[each.source] for each in pictures if str(each.path) not in failed}
    return Labelled(
        out=journal.out,
        classes=labeller.classes,
        masks={path: journal.out / f"{each.name}.png" for path, each in done.items()},
        new=len(orders) - len(failed),
        absent=sum(not any(each.areas) for each in done.values()),
        failed=failed,
    )


def _from_states(
    states: Sequence[Fitted | Path | str], method: str | type[Method] | None, options: RuntimeOptions
) -> Labeller:
    if len(states) > outputs.MAX_CLASSES:
        raise BenchError(f"A label map holds at most {outputs.MAX_CLASSES} classes. Use fewer states at a time.")
    named = [
        (f"state {number}", each) if isinstance(each, Fitted) else (str(each), Fitted.open(Path(each).expanduser()))
        for number, each in enumerate(states, 1)
    ]
    makers = fitting.makers(named, method, options)

    def load() -> list[tuple[Fitted, Method]]:
        distinct = {maker.info.fingerprint: maker for maker in makers}
        loaded = {fingerprint: maker.loaded() for fingerprint, maker in distinct.items()}
        return [(fitted, loaded[maker.info.fingerprint]) for (_, fitted), maker in zip(named, makers, strict=True)]

    return Labeller(
        classes=[fitted.origin.category or Path(name).stem for name, fitted in named],
        makers=makers,
        identity=[
            [each.origin.seed, {key: content_key(value) for key, value in each.state.items()}] for _, each in named
        ],
        inputs=as_paths(each for each in states if not isinstance(each, Fitted)),
        load=load,
    )


def _from_examples(maker: Contender, examples: Examples, progress: Progress) -> Labeller:
    examples.read()  # a bad reference is refused before any download
    files = [path for pair in examples.pairs for path in pair]
    return Labeller(
        classes=[examples.category or "object"],
        makers=[maker],
        identity=[[file_hash(path) for path in files], examples.category, examples.label, examples.seed],
        inputs=files,
        load=lambda: [fitting.prepared(maker, examples, progress)],
    )


def _orders(pictures: Sequence[Picture], journal: Journal, job: str, overlays: bool) -> list[Order]:
    names = name_pictures(pictures, {source: done.name for source, done in journal.done.items()})
    orders = []
    for picture in pictures:
        name, done = names[picture.source], journal.done.get(picture.source)
        stat = picture.path.stat() if picture.path.exists() else None  # a dead link fails when it is read
        stamp = short_hash([job, stat and [stat.st_size, stat.st_mtime_ns]])
        overlay = f"overlays/{name}.jpg"
        # An overlay from before is redrawn with its mask, asked for or not, so that the two never disagree.
        drawn = overlays or (overlay in journal.hashes and journal.file(overlay).exists())
        files = (f"{name}.png", overlay)[: 1 + drawn]
        if done and done.stamp == stamp:
            files = tuple(file for file in files if not journal.is_current(file))
        if files:
            orders.append(Order(picture, name, stamp, job, files))
    return orders


def _label(
    labeller: Labeller, orders: list[Order], journal: Journal, options: RuntimeOptions, progress: Progress
) -> dict[str, str]:
    for maker in labeller.makers:
        maker.method.runtime.workload = len(orders)
    stream = Stream(labeller.load(), journal, options.batch(labeller.makers[0].method.runtime.device), progress)
    with progress.stage("Labelling", images=len(orders)):
        stream.run(orders)
    return dict(sorted(stream.failed.items()))


def _write_tables(journal: Journal, job: str, classes: list[str], failed: dict[str, str], coco: bool) -> None:
    """Of all that these states have labelled into the folder, in this call or an earlier one."""
    masks = [
        (done, path)
        for done in sorted(journal.done.values(), key=lambda done: done.name)
        if done.job == job and done.path not in failed and (path := journal.file(f"{done.name}.png")).exists()
    ]
    with journal.streaming(SCORES) as scratch:
        outputs.write_scores(scratch, (done for done, _ in masks), failed, classes)
    if coco:
        with journal.streaming(COCO) as scratch:
            outputs.write_coco(scratch, masks, classes)
