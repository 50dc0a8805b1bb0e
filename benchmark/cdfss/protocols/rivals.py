"""The tasks that `bench segment` would solve for one image, if it were fitted on all the other labelled images."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

from cdfss.core.dataset import Dataset
from cdfss.core.samples import MAX_NEGATIVES, Sample
from cdfss.protocols.contents import contents_of
from cdfss.protocols.tasks import Task


def apart_from(
    targets: Sequence[Sample], samples: Iterable[Sample], dataset: Dataset, most: int | None = None
) -> tuple[Sample, ...]:
    """The first `most` samples that are neither copies of a target nor related to one."""
    content = contents_of(dataset).picture
    apart = (
        sample
        for sample in samples
        if not any(content(sample) == content(target) or dataset.related(sample, target) for target in targets)
    )
    return tuple(islice(apart, most))


def with_rivals(task: Task, target: Sample, dataset: Dataset) -> list[Task]:
    """The task, among one for each other class that has references left. They are in the classes' order."""
    tasks = []
    for category in dataset.index:
        if category.name == task.category:
            tasks.append(task)
        elif references := apart_from([target], category.samples, dataset):
            negatives = apart_from([target], dataset.negatives(category), dataset, MAX_NEGATIVES)
            tasks.append(
                replace(
                    task, category=category.name, phrase=category.phrase, references=references, negatives=negatives
                )
            )
    return tasks


def rival_pools(dataset: Dataset) -> list[Task]:
    """For each class, a task without targets that holds all that `with_rivals` may read."""
    return [
        Task(own.name, own.phrase, own.fold, 0, tuple(own.samples), (), negatives=tuple(dataset.negatives(own)))
        for own in dataset.index
    ]
