"""From a data set and a protocol to a task list."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice, zip_longest
from pathlib import PurePosixPath

from cdfss.core.dataset import Dataset, refuse_faults
from cdfss.core.samples import MAX_NEGATIVES, Category, Episode, EpisodeSampler, Sample, picture
from cdfss.errors import BenchError
from cdfss.images.folders import composed
from cdfss.protocols.contents import contents_of
from cdfss.protocols.draws import distinct, seed_for, shares
from cdfss.protocols.hashing import list_hash, series_hash
from cdfss.protocols.rivals import apart_from, rival_pools
from cdfss.protocols.rules import Protocol
from cdfss.protocols.tasks import ListInfo, Task, TaskList
from cdfss.utils.text import count, some, terminal_text


def make_task_list(
    name: str, dataset: Dataset, protocol: Protocol, shots: int, seed: int, limit: int | None = None, absent: int = 0
) -> TaskList:
    """`limit` keeps that many targets, and `absent` adds that many to each class, of images that lack it."""
    shots = shots if protocol.takes_shots else 0
    _refuse_undecodable([name, dataset.title], "")
    refuse_faults(name, dataset)
    folds, skipped = _usable(name, dataset, protocol, shots)
    episodes = [episode for fold in folds.values() for episode in protocol.draw(dataset, fold, shots, seed, limit)]
    partial, notes = [], []
    if unusable := sum(not episode.targets for episode in episodes):
        notes.append(f"{unusable} episodes are left out, since a reference's mask or a crop is empty")
        episodes = [episode for episode in episodes if episode.targets]
    drawn = sum(len(episode.targets) for episode in episodes)
    if limit and limit < drawn:
        episodes = _limited(episodes, folds, limit)
        partial.append(f"{limit:,} of {drawn:,} targets")
    if protocol.settings.episodes:
        notes.append(f"up to {protocol.settings.episodes:,} targets a fold, in place of the field's count")
    tasks = [_task(episode, seed, dataset.anonymous) for episode in episodes]
    if not tasks:
        raise BenchError(f"No task could be drawn from {name}. `bench data check {name}` shows what it holds.")
    if absent:
        notes += _add_absent(tasks, dataset, absent)
    if protocol.gives_negatives:
        tasks = _with_negatives(tasks, dataset)
    if copies := list(dict.fromkeys(sample.image for episode in episodes for sample in episode.copies)):
        kept_apart = count(len(copies), "copy of an image is", "copies of images are")
        notes.append(f"{kept_apart} left out where a target would equal a reference: {some(copies, 3)}")
    return describe_tasks(name, dataset, protocol, shots, seed, limit, absent, tasks, partial, skipped, notes)


def describe_tasks(
    name: str,
    dataset: Dataset,
    protocol: Protocol,
    shots: int,
    seed: int,
    limit: int | None,
    absent: int,
    tasks: Sequence[Task],
    partial: Sequence[str] = (),
    skipped: Sequence[str] = (),
    notes: Sequence[str] = (),
) -> TaskList:
    """Make a list of these tasks: hash their files, and gather what a report says about them."""
    found, contents = dataset.scanned, contents_of(dataset)
    pools = rival_pools(dataset) if protocol.joins_classes(dataset) else []
    files = contents.digests(sample for task in (*tasks, *pools) for sample in task.samples)
    _refuse_undecodable([*files, *(category.name for category in found.categories)], f", under {dataset.root},")
    covered, folds = {task.category for task in tasks}, dict[str, list[str]]()
    for category in found.categories:
        if category.name in covered:
            folds.setdefault(category.fold, []).append(category.name)
    if leaks := [
        target.image
        for task in tasks
        if (references := set(map(contents.picture, task.references)))
        for target in task.targets
        if contents.picture(target) in references
    ]:
        notes = [
            *notes,
            f"in {len(leaks):,} of the {shots}-shot episodes of seed {seed}, the target is a copy of a reference "
            f"({some(list(dict.fromkeys(leaks)), 3)}); they are scored as they were drawn",
        ]
    if pools:
        notes = [*notes, "a pixel that several classes claim counts only for the one that `bench segment` would choose"]
    info = ListInfo(
        hash=list_hash(dataset, protocol, tasks, files),
        series=series_hash(dataset, protocol, limit, absent),
        dataset=name,
        title=dataset.title or name,
        cross_domain=dataset.cross_domain,
        protocol=protocol.name,
        shots=shots,
        seed=seed,
        size=protocol.size,
        tasks=len(tasks),
        targets=sum(len(task.targets) + len(task.absent) for task in tasks),
        folds=folds,
        classes=len(found.expected.keys() | {category.name for category in found.categories}),
        partial=[*found.shortfall, *partial],
        skipped=list(skipped),
        notes=[terminal_text(note) for note in (*found.notes, *notes)],
        settings={
            "dataset": dataset.settings.model_dump(mode="json"),
            "protocol": protocol.settings.model_dump(mode="json"),
        },
        citation=dataset.citation,
    )
    return TaskList(info, tuple(tasks), files)


def _refuse_undecodable(names: Iterable[str], place: str) -> None:
    """Task lists are stored as UTF-8, which cannot hold a file name in an old encoding."""
    for name in names:
        try:
            name.encode()
        except UnicodeError:
            raise BenchError(f"The name {name!a}{place} is not Unicode. Rename the file or folder.") from None


def _usable(name: str, dataset: Dataset, protocol: Protocol, shots: int) -> tuple[dict[str, list[Category]], list[str]]:
    """The classes with enough images, by fold, and the names of the others."""
    for repeated, times in Counter(category.name for category in dataset.index).items():
        if times > 1:
            raise BenchError(f"{name} has {times} classes named {repeated!r}. Give each a name of its own.")
    needed = protocol.images_needed(dataset, shots)
    key = contents_of(dataset).picture if protocol.separates_copies else picture
    sizes = {category.name: len(distinct(category.samples, needed, key)) for category in dataset.index}
    folds: dict[str, list[Category]] = {}
    for category in dataset.index:
        if sizes[category.name] == needed:
            folds.setdefault(category.fold, []).append(category)
    skipped = [category for category, size in sizes.items() if size < needed]
    if not folds:
        most = max(sizes.values(), default=0)
        empty = "".join(f"{file} is empty, and does not count. " for file in dataset.scanned.blank[:1])
        raise BenchError(
            f"Every class of {name} is too small ({some(skipped) or 'there are none'}): this needs {needed} labelled "
            f"images of one, and the largest has {most}. {empty}{'Use fewer --shots, or add' if most > 1 else 'Add'} "
            f"images that are not copies; `bench data check {name}` shows what was found."
        )
    return folds, skipped


def _limited(episodes: Sequence[Episode], folds: dict[str, list[Category]], limit: int) -> list[Episode]:
    """The first targets of each class, taken in turn from each fold and class."""
    sizes: Counter[str] = Counter()
    for episode in episodes:
        sizes[episode.category.name] += len(episode.targets)
    names = [category.name for row in zip_longest(*folds.values()) for category in row if category]
    left = dict(zip(names, shares([sizes[name] for name in names], limit), strict=True))
    kept = []
    for episode in episodes:
        if targets := episode.targets[: left[episode.category.name]]:
            left[episode.category.name] -= len(targets)
            kept.append(episode._replace(targets=targets))
    return kept


def _task(episode: Episode, seed: int, anonymous: bool) -> Task:
    category = episode.category
    # The seed uses stems, so that a file saved in another format or folder gives the method the same seed.
    references = [(composed(PurePosixPath(sample.image).stem), sample.crop) for sample in episode.references]
    own_seed = seed_for(seed) if anonymous else seed_for(seed, category.name, references)
    return Task(category.name, category.phrase, category.fold, own_seed, episode.references, episode.targets)


def _with_negatives(tasks: Sequence[Task], dataset: Dataset) -> list[Task]:
    """Add the negative references that `bench fit` would take, except any that show one of the task's targets."""
    marked = {category.name: dataset.negatives(category) for category in dataset.index}
    return [
        replace(task, negatives=apart_from(task.targets + task.absent, marked[task.category], dataset, MAX_NEGATIVES))
        for task in tasks
    ]


def _add_absent(tasks: list[Task], dataset: Dataset, wanted: int) -> list[str]:
    """Spread `wanted` images that lack a class over its tasks. Returns notes on classes that have too few."""
    positions: dict[str, list[int]] = {}
    for position, task in enumerate(tasks):
        positions.setdefault(task.category, []).append(position)
    found = {}
    for category in dataset.index:
        if own := positions.get(category.name):
            found[category.name] = _lacking(dataset, category, [tasks[position] for position in own], wanted)
            for turn, position in enumerate(own[:wanted]):
                tasks[position] = replace(tasks[position], absent=tuple(found[category.name][turn :: len(own)]))
    if not any(found.values()):
        return ["no false alarms are counted: no image of this data set is known to lack a class"]
    few = [f"{name} ({len(samples)})" for name, samples in found.items() if len(samples) < wanted]
    return [f"fewer than {wanted} images are known to lack {', '.join(few)}"] if few else []


def _lacking(dataset: Dataset, category: Category, tasks: Sequence[Task], wanted: int) -> list[Sample]:
    stream = EpisodeSampler(seed_for("absent", "" if dataset.anonymous else category.name))
    own, content = set(map(picture, category.samples)), contents_of(dataset).picture
    references = {content(sample) for task in tasks for sample in task.references}
    empty = (
        sample
        for sample in stream.shuffled(dataset.lacking(category))
        if picture(sample) not in own and content(sample) not in references
        # The label is checked too, because published lists leave out some images that do show the class.
        if not (dataset.label(sample, category.name) == 1).any()
    )
    return list(islice(empty, wanted))
