"""The timing pass: a method's first few tasks, warm, with nothing shared between them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import batched, islice
from statistics import median

from torch import Tensor

from cdfss.core.method import Method, State
from cdfss.evaluation.estimates import UnitCosts
from cdfss.inference import calls, meters
from cdfss.inference.encoding_store import DiskEncodings
from cdfss.inference.loader import Loader
from cdfss.protocols.tasks import Task, TaskList
from cdfss.store.schema import Entry, Timing

MAX_TASKS = 3
ENOUGH_SECONDS = 3.0  # timing stops after this long, so a slow method is timed on one task and one batch


@dataclass
class Stopwatch:
    """Times one loaded method, from decoded images to masks in main memory."""

    method: Method
    encodings: DiskEncodings
    load_seconds: float
    batch_size: int
    targets: int

    def __post_init__(self) -> None:
        self.device = self.method.runtime.device
        self._warmups: dict[tuple[int, int], float] = {}

    def time(self, entry: Entry, tasks: TaskList, loader: Loader) -> tuple[Timing, UnitCosts]:
        preparing: list[float] = []
        predicting: list[tuple[float, int]] = []
        with meters.PeakMemory(self.device) as peak:
            warmup = self._warm_up(tasks.tasks[0], loader)
            for task in tasks.tasks[:MAX_TASKS]:
                state, spent = self._prepare(task, loader)
                preparing.append(spent)
                for images in self._batches(task, loader):
                    predicting.append((self._predict(task, state, images), len(images)))
                    total, count = map(sum, zip(*predicting, strict=True))
                    if enough := total > ENOUGH_SECONDS or count >= self.targets:
                        break
                if enough or sum(preparing) > ENOUGH_SECONDS:
                    break
        # The backbones' share of the last prediction's time, and their bytes for each of its images.
        share, size = self.encodings.backbone_seconds / predicting[-1][0], self.encodings.backbone_bytes / len(images)
        first = [loader.image(task.targets[0]).clone()]
        timing = Timing(
            fingerprint=entry.fingerprint,
            tasks=entry.tasks,
            device=meters.device_name(self.device),
            load_seconds=self.load_seconds,
            warmup_seconds=warmup,
            prepare_seconds=median(preparing),
            predict_seconds=median(spent / size for spent, size in predicting),
            timed_tasks=len(preparing),
            timed_targets=int(count),
            parameters=meters.parameter_count(self.method),
            state_values=sum(value.numel() for value in state.values()),
            flops=meters.count_flops(partial(calls.predict, self.method, state, first, task.seed)),
            peak_bytes=peak.bytes,
            options=[self.batch_size, self.targets],
        )
        return timing, UnitCosts(
            reference_seconds=timing.prepare_seconds / len(task.references),
            encoding_seconds=timing.predict_seconds * share,
            decoding_seconds=timing.predict_seconds * (1 - share),
            encoding_bytes=size,
        )

    def _warm_up(self, task: Task, loader: Loader) -> float:
        """Warm up once for each shot count and batch size, since compiled code is made for its shapes."""
        images = next(self._batches(task, loader))
        shapes = (len(task.references), len(images))
        if shapes not in self._warmups:
            self._warmups[shapes] = meters.seconds(
                lambda: self._predict(task, self._prepare(task, loader)[0], images), self.device
            )
        return self._warmups[shapes]

    def _batches(self, task: Task, loader: Loader) -> Iterator[list[Tensor]]:
        """Batches of equal size, so that no new shape is compiled while the timer runs."""
        size = min(self.batch_size, self.targets, len(task.targets))
        count = min(self.targets, len(task.targets)) // size * size
        return map(list, batched(map(loader.image, islice(task.targets, count)), size))

    def _prepare(self, task: Task, loader: Loader) -> tuple[State, float]:
        references = loader.references(task, self.method.uses_negatives)
        prepare = partial(calls.prepare, self.method, references, task.seed, task.phrase)
        (state, _), spent = meters.timed_warm(prepare, self.device)
        return state, spent

    def _predict(self, task: Task, state: State, images: list[Tensor]) -> float:
        def predict() -> None:
            self.encodings.backbone_seconds = self.encodings.backbone_bytes = 0
            calls.predict(self.method, state, images, task.seed)

        return meters.timed_warm(predict, self.device)[1]
