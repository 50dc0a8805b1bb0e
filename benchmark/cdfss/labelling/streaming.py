"""Streaming targets through loaded methods: files are read ahead of the model, and written behind it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import batched, chain

import numpy as np
from torch import Tensor

from cdfss.core.method import Prediction
from cdfss.errors import BenchError, cause, is_out_of_memory
from cdfss.images.reading import read_with_gaps
from cdfss.inference import calls
from cdfss.inference.label_maps import claimed_and_won, label_map
from cdfss.inference.loader import as_tensor
from cdfss.labelling import outputs, previews
from cdfss.labelling.doubt import doubt
from cdfss.labelling.labellers import Labeller
from cdfss.labelling.targets import Picture
from cdfss.labelling.tiling import Answer, Shape, label_scene
from cdfss.store.journal import Journal, JournalEntry
from cdfss.utils.console import Progress
from cdfss.utils.text import some
from cdfss.utils.threads import THREADS, threaded_map, write_behind


@dataclass
class BatchLabeller:
    labeller: Labeller
    journal: Journal
    batch_size: int
    progress: Progress

    def run(self, pending: Sequence[Picture]) -> dict[str, str]:
        """Load the methods and write the missing files. Returns the reason for each failure, by path."""
        tiles = sum(target.tiles for target in pending)
        for variant in self.labeller.variants:
            variant.method.runtime.workload = sum(target.tiles or 1 for target in pending)
        self.predictors = [
            (calls.Predictor(method, self.batch_size), calls.on_device(fit.state, method.runtime.device), fit.origin)
            for fit, method in self.labeller.load()
        ]
        self.failed: dict[str, str] = {}
        self._claims: list[np.ndarray] = []
        self._decides_by_score = False
        self._postponed: list[Picture] | None = []  # None once they are having their second try
        with self.progress.stage("Labelling", images=len(pending), **{"tiles": tiles} if tiles else {}):
            self._stream(pending)
            # An image may have been short of memory only because of its neighbours, so it is tried again alone.
            postponed, self._postponed = self._postponed, None
            for target in postponed or ():
                self._stream([target])
        self._name_losers()
        return dict(sorted(self.failed.items()))

    def _name_losers(self) -> None:
        totals = np.sum(self._claims, 0) if self._claims else ()
        if losers := [name for name, own in zip(self.labeller.classes, totals, strict=False) if own[1] < own[0] / 2]:
            self.progress.say(
                f"Other classes took most of the pixels that were found for {some(losers)}. This method does not say "
                "which class is likelier at a pixel, so the higher score takes them all. Try ri-dino, which does.",
                "yellow",
            )

    def _stream(self, pending: Sequence[Picture]) -> None:
        faults, has_worked = 0, False
        whole = [target for target in pending if not target.tile]
        with write_behind() as write_later:
            read = zip(whole, threaded_map(self._read, whole, self.batch_size + THREADS), strict=True)
            for batch in batched(((target, image) for target, image in read if image is not None), self.batch_size):
                for (target, (image, gaps)), outcomes in zip(
                    batch, self._predict([image for _, (image, _) in batch]), strict=True
                ):
                    predictions = [outcome for outcome in outcomes if isinstance(outcome, Prediction)]
                    if error := next((outcome for outcome in outcomes if isinstance(outcome, Exception)), None):
                        self._fail(target, f"The method failed on {target.path}: {cause(error)}")
                        faults += not is_out_of_memory(error)  # a smaller image may yet fit
                    else:
                        write_later(partial(self._decide, target, image, gaps, predictions))
                        has_worked = True
                if faults >= calls.PATIENCE and not has_worked:
                    raise BenchError(
                        f"Stopped: the method failed on all {faults} images. Try `bench verify`, or fit again."
                    )
        for target in pending:
            if target.tile:
                self._label_in_tiles(target, target.tile)

    def _read(self, target: Picture) -> tuple[Tensor, np.ndarray | None] | None:
        """The image, and its pixels that have no data."""
        with self._reporting(target, "read"):
            self._check_free(target)
            image, gaps = read_with_gaps(target.path, target.display)
            return as_tensor(image), gaps
        return None

    def _check_free(self, target: Picture) -> None:
        for name in target.missing:
            self.journal.check_free(name)

    def _label_in_tiles(self, target: Picture, tile: Shape) -> None:
        def predict(tiles: list[Tensor]) -> list[list[Prediction]]:
            by_tile = self._predict(tiles)
            if error := next((one for outcomes in by_tile for one in outcomes if isinstance(one, Exception)), None):
                raise BenchError(f"The method failed on a tile of {target.path}: {cause(error)}")
            return [[one for one in outcomes if isinstance(one, Prediction)] for outcomes in by_tile]

        with self._reporting(target, "label"):
            self._check_free(target)
            classes = len(self.predictors)
            answer = label_scene(target.path, target.display, tile, predict, classes, self.batch_size, self.progress)
            self._write(target, answer)

    def _predict(self, images: list[Tensor]) -> list[tuple[Prediction | Exception, ...]]:
        """For each image, an outcome for each class."""
        with ExitStack() as stack:
            if len(self.predictors) > 1:  # one encoding of an image serves all the classes
                for runtime in {predictor.method.runtime for predictor, _, _ in self.predictors}:
                    stack.enter_context(runtime.sharing())
            by_class = [predictor(state, images, origin.seed) for predictor, state, origin in self.predictors]
        if any(isinstance(one, Prediction) and one.probabilities is None for one in chain.from_iterable(by_class)):
            self._decides_by_score = len(by_class) > 1
        return list(zip(*by_class, strict=True))

    def _decide(self, target: Picture, image: Tensor, gaps: np.ndarray | None, predictions: list[Prediction]) -> None:
        with self._reporting(target, "write the mask of"):
            labels = label_map(predictions, tuple(image.shape[1:]))
            claims = claimed_and_won(predictions, labels)
            if gaps is not None:
                labels[gaps] = 0
            scores = [prediction.score for prediction in predictions]
            self._write(target, Answer(labels, image.permute(1, 2, 0).numpy(), scores, doubt(predictions), claims))

    def _write(self, target: Picture, answer: Answer) -> None:
        labels = answer.labels
        files = {
            name: outputs.mask_file(labels, len(answer.scores))
            if name.endswith(".png")
            else outputs.overlay_file(answer.image, labels)
            for name in target.missing
        }
        entry = JournalEntry(
            name=target.name,
            content=target.content,
            source=target.source,
            path=str(target.path),
            inner=target.inner,
            stamp=target.stamp(self.labeller.stamp),
            classes=self.labeller.classes,
            pixels=labels.size,
            scores=answer.scores,
            areas=outputs.areas(labels, len(answer.scores)),
            doubt=answer.doubt,
            guides=self.labeller.guides,
        )
        if self._decides_by_score:
            self._claims.append(answer.claims)
        previews.save(self.journal, entry, answer.image)
        self.journal.write(files, entry)
        self.progress.advance(images=1)

    @contextmanager
    def _reporting(self, target: Picture, action: str) -> Iterator[None]:
        """A bad file or a lack of memory fails this image alone. Anything else, such as a full disk, stops the job."""
        try:
            yield
        except BenchError as error:
            self._fail(target, str(error))
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            if self._postponed is None:
                self._fail(target, f"Could not {action} {target.path}: {cause(error)}.")
            else:
                self._postponed.append(target)

    def _fail(self, target: Picture, message: str) -> None:
        self.failed[str(target.path)] = message
        self.progress.say(message, "red")
        self.progress.advance(images=1)
