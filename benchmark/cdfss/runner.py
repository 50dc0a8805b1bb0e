"""Working through a plan on one device, a method at a time."""

import time

import torch

from cdfss import calls, meters
from cdfss.accuracy import AccuracyPass, Backlog, backlog
from cdfss.allocator import keep_freed_memory
from cdfss.config import RuntimeOptions
from cdfss.efficiency import Stopwatch
from cdfss.errors import BenchError, cause
from cdfss.loading import Loader
from cdfss.memo import Memo
from cdfss.method import Method
from cdfss.plan import Contender, Plan, Source
from cdfss.progress import Progress
from cdfss.runtime import Runtime, choose_device
from cdfss.shards import Shard
from cdfss.store import RunFolder
from cdfss.tasks import TaskList

ENCODING_BYTES, MEMO_BYTES = 2 << 30, 512 << 20


def use_device(device: str) -> None:
    keep_freed_memory()
    if device.startswith("cuda"):
        torch.cuda.set_device(device)


def runtime_of(options: RuntimeOptions) -> Runtime:
    runtime = options.runtime(choose_device(options.device))
    use_device(runtime.device)
    return runtime


class Runner:
    def __init__(self, plan: Plan, shard: Shard, progress: Progress, score: bool = True) -> None:
        self.plan, self.shard, self.progress = plan, shard, progress
        self.score = score and not plan.runtime.random_weights
        self.folder = RunFolder(plan.out)
        self.runtime = plan.runtime
        self.batch_size = plan.config.batch(self.runtime.device)
        self.problems: list[str] = []

    def run(self) -> list[str]:
        """Returns what went wrong with any method. The others have finished all the same."""
        self._check_enrolled()
        use_device(self.runtime.device)
        # Of the whole plan, so that a shard, a resumed run and a timing-only run all compile alike.
        self.runtime.workload = len({target.sample for tasks in self.plan.lists for target in tasks.targets()})
        # Labels with one fingerprint share their records.
        waiting = list({each.info.fingerprint: each for each in reversed(self.plan.contenders)}.values())[::-1]
        while waiting:
            served = self._run_next(waiting)
            waiting = [each for each in waiting if each not in served]
            meters.forget_compiled()
            meters.release_memory(self.runtime.device)
        return self.problems

    def _check_enrolled(self) -> None:
        """A job makes its plan anew, perhaps after hours in a queue."""
        enrolled = {(entry.fingerprint, entry.tasks) for entry in self.folder.manifest().entries}
        for each in self.plan.contenders:
            if any((each.info.fingerprint, tasks.info.hash) not in enrolled for tasks in self.plan.lists):
                raise BenchError(
                    f"The code, weights or data of {each.label} have changed since the command was given. Repeat it."
                )

    def _run_next(self, waiting: list[Contender]) -> list[Contender]:
        """Run the first, along with any variants of it that need no further model."""
        first = waiting[0]
        left = self._backlogs([first])
        if not self._untimed(first) and not any(each.jobs for each in left.values()):
            return [first]
        start = time.perf_counter()
        if (method := self._load(first)) is None:
            return [first]
        load_seconds = time.perf_counter() - start
        models = meters.models_of(method)
        siblings = [
            other
            for other in waiting[1:]
            if (other.name, other.info.weights) == (first.name, first.info.weights)
            and models
            and all(map(self.runtime.is_shared, models))
        ]
        methods = {first: method} | {other: loaded for other in siblings if (loaded := self._load(other))}
        for contender, loaded in methods.items():
            self._time(contender, Stopwatch(loaded, load_seconds, self.batch_size, self.plan.config.timing))
        with self.runtime.sharing(Memo(ENCODING_BYTES), Memo(MEMO_BYTES)):
            for source, each in (self._backlogs(list(methods)) if siblings else left).items():
                self._score(source, each, methods)
        return [first, *siblings]

    def _backlogs(self, contenders: list[Contender]) -> dict[Source, Backlog]:
        sources = self.plan.sources if self.score else []
        return {source: backlog(self.folder, contenders, source, self.shard) for source in sources}

    def _load(self, contender: Contender) -> Method | None:
        calls.seed_everything(0)
        try:
            return contender.loaded()
        except Exception as error:
            self.problems.append(f"{contender.label} could not be loaded: {cause(error, where=True)}")
            return None

    def _untimed(self, contender: Contender) -> list[tuple[Source, TaskList]]:
        """The first list of each data set and shot count, unless one of them was timed on this hardware."""
        if not self.plan.config.timing or self.shard.index:
            return []
        here = (contender.info.fingerprint, meters.device_name(self.runtime.device))
        timed = {each.tasks for each in self.folder.manifest().timings if (each.fingerprint, each.device) == here}
        groups: dict[tuple[Source, int], list[TaskList]] = {}
        for source in self.plan.sources:
            for tasks in filter(lambda tasks: tasks.tasks, source.lists):
                groups.setdefault((source, tasks.info.shots), []).append(tasks)
        return [
            (source, lists[0])
            for (source, _), lists in groups.items()
            if timed.isdisjoint(tasks.info.hash for tasks in lists)
        ]

    def _time(self, contender: Contender, stopwatch: Stopwatch) -> None:
        if not (untimed := self._untimed(contender)):
            return
        with self.progress.stage(f"{contender.label}, timing", lists=len(untimed)):
            for source, tasks in untimed:
                try:
                    timing = stopwatch.time(contender.entry(tasks), tasks, Loader(source.dataset))
                except BenchError:
                    raise
                except Exception as error:
                    self.problems.append(f"{contender.label} could not be timed on {source.name}: {cause(error)}")
                else:
                    with self.folder.editing() as manifest:
                        manifest.timings.append(timing)
                self.progress.advance(lists=1)

    def _score(self, source: Source, left: Backlog, methods: dict[Contender, Method]) -> None:
        if not left.jobs:
            return
        first = next(iter(methods))
        name = first.label if len(methods) == 1 else f"{len(methods)} variants of {first.info.method}"
        targets = sum(len(job.targets) for job in left.jobs)
        accuracy = AccuracyPass(self.folder, source, methods, self.batch_size, self.progress)
        with self.progress.stage(f"{name} on {source.name}", tasks=len(left.jobs), targets=targets):
            given_up = accuracy.run(left)
        for contender, error in accuracy.errors.items():
            what = "failed on all that it tried, and was stopped early" if contender in given_up else "had failures"
            self.problems.append(f"{contender.label} {what} on {source.name}. The last: {cause(error, where=True)}")
