"""The accuracy pass: every unfinished target of one data set, visited image by image so that encodings are shared."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched, chain
from typing import NamedTuple

import numpy as np
from torch import Tensor

from cdfss.core.encodings import Encodings
from cdfss.core.method import Prediction, Reference, State
from cdfss.errors import BenchError
from cdfss.evaluation.backlog import Backlog, ImageKey, Job, image_key
from cdfss.evaluation.recording import record
from cdfss.inference import calls
from cdfss.inference.loader import Loader
from cdfss.inference.variants import MethodVariant
from cdfss.protocols.tasks import Target
from cdfss.store.run_folder import RunFolder
from cdfss.store.state_file import Fitted, Origin
from cdfss.utils.cache import size_in_bytes
from cdfss.utils.console import Progress
from cdfss.utils.threads import THREADS, threaded_map, write_behind

WINDOW_TASKS, WINDOW_BYTES = 16, 1 << 30  # the usual count, and the largest size, of the states held at once
KEPT_STATE_BYTES = 1_000_000  # inversions are small and costly; large states are features, cheap to make again

Window = dict[Job, State | Exception]  # tasks that are prepared, and waiting for their targets


class DecodedTarget(NamedTuple):
    job: Job
    target: Target
    image: Tensor
    label: np.ndarray


@dataclass
class AccuracyPass:
    folder: RunFolder
    encodings: Encodings
    loader: Loader
    predictors: dict[MethodVariant, calls.Predictor]
    batch_size: int
    backlog: Backlog
    progress: Progress

    def run(self) -> None:
        with write_behind() as self._write:
            for attempt in self.backlog.attempts():
                for window in self._windows(attempt):
                    self._visit(window)
        self.progress.advance(targets=sum(map(len, self.backlog.put_off.values())))

    def _windows(self, jobs: Sequence[Job]) -> Iterator[Window]:
        """Prepare the jobs, and group those that can be predicted together."""
        window: Window = {}
        images, held = set[ImageKey](), 0
        for job, start in self._starts(jobs):
            # A window stays open for tasks that have its targets too, such as other seeds.
            if held > WINDOW_BYTES or (len(window) >= WINDOW_TASKS and image_key(job.targets[0]) not in images):
                yield window
                window, images, held = {}, set(), 0
            if self.backlog.is_hopeless(job.variant):
                self.backlog.put_off[job] += job.targets
            elif job.variant.method.state_is_complete:
                window[job] = self._prepare(job, start)
                images.update(map(image_key, job.targets))
                held += size_in_bytes(window[job])
            else:  # the next `prepare` might overwrite this one's work
                yield {job: self._prepare(job, start)}
        yield window

    def _starts(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Fitted | list[Reference]]]:
        """Read ahead of `prepare`, and let the references of several tasks be encoded in one batch."""
        starts = zip(jobs, threaded_map(self._read_start, jobs), strict=True)
        shots = max((len(job.task.references) for job in jobs), default=1)
        for batch in batched(starts, max(1, self.batch_size // shots)):
            references = [start for _, start in batch if isinstance(start, list) and len(batch) > 1]
            # Copies, since a method may change the references that it is given.
            with self.encodings.batching([reference.image.clone() for reference in chain.from_iterable(references)]):
                yield from batch

    def _read_start(self, job: Job) -> Fitted | list[Reference]:
        """The state that an interrupted run kept, or else the references."""
        if (path := self.folder.state_path(job.entry, job.index)).exists():
            with suppress(BenchError):  # a damaged one is made again
                return Fitted.open(path)
        return [] if self.backlog.is_hopeless(job.variant) else self._references(job)

    def _references(self, job: Job) -> list[Reference]:
        return self.loader.references(job.task, job.variant.method.uses_negatives)

    def _prepare(self, job: Job, start: Fitted | list[Reference]) -> State | Exception:
        method, task = self.predictors[job.variant].method, job.task
        try:
            if isinstance(start, Fitted):
                return calls.on_device(start.state, method.runtime.device)
            state, logged = calls.prepare(method, start or self._references(job), task.seed, task.phrase)
        except Exception as error:
            self.backlog.note(job.variant, error)
            return calls.released(error)
        finally:
            self.progress.advance(tasks=1)
        if logged:
            self.folder.add_preparation(job.entry, job.index, logged)
        if method.state_is_complete and size_in_bytes(state) <= KEPT_STATE_BYTES:
            origin = Origin(method=job.variant.info, category=task.phrase, shots=len(task.references), seed=task.seed)
            Fitted(state, origin).save(self.folder.state_path(job.entry, job.index))
        return state

    def _visit(self, window: Window) -> None:
        by_image = defaultdict(list)
        for job in window:
            for target in job.targets:
                by_image[image_key(target)].append((job, target))
        order = sorted(by_image.values(), key=lambda uses: (uses[0][0].task.category, image_key(uses[0][1])))
        unfinished = set()
        for batch in batched(threaded_map(self._decode, order, self.batch_size + THREADS), self.batch_size):
            by_job = defaultdict(list)
            for decoded in chain.from_iterable(batch):
                by_job[decoded.job].append(decoded)
            with self.encodings.batching([uses[0].image for uses in batch]):
                unfinished |= {job for job, targets in by_job.items() if not self._predict(job, window[job], targets)}
        for job in window.keys() - unfinished:
            self._write(partial(self.folder.drop_state, job.entry, job.index))

    def _decode(self, uses: list[tuple[Job, Target]]) -> list[DecodedTarget]:
        image = self.loader.image(uses[0][1].sample)
        return [
            DecodedTarget(job, target, image, self.loader.label(target.sample, job.task.category, job.size))
            for job, target in uses
        ]

    def _predict(self, job: Job, state: State | Exception, targets: list[DecodedTarget]) -> bool:
        """Predict and record a batch. Returns whether all of it succeeded."""
        predictor = self.predictors[job.variant]
        if isinstance(state, Exception):
            outcomes: Sequence[Prediction | Exception] = [state] * len(targets)
        elif self.backlog.is_hopeless(job.variant):
            self.backlog.put_off[job] += (decoded.target for decoded in targets)
            return False
        else:
            outcomes = predictor(state, [decoded.image for decoded in targets], job.task.seed)
            for outcome in outcomes:
                self.backlog.note(job.variant, outcome)
        precision = predictor.method.runtime.precision_used
        for (_, target, _, label), outcome in zip(targets, outcomes, strict=True):
            if isinstance(outcome, Prediction) and outcome.fell_back and not job.scores_guesses:
                outcome = replace(outcome, mask=outcome.mask.new_zeros(1, 1))
            self._write(partial(record, self.folder, job.entry, target, job.task.category, label, outcome, precision))
        self.progress.advance(targets=len(targets))
        return all(isinstance(outcome, Prediction) for outcome in outcomes)
