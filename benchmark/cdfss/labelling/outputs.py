"""What `segment` writes: masks, overlays, the table of scores and COCO JSON."""

import colorsys
import csv
import io
import json
from collections.abc import Container, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageFilter
from pycocotools import mask as rle

from cdfss.images import read_mask
from cdfss.labelling.journal import Done
from cdfss.masks import parse_label, read_labels
from cdfss.method import Prediction
from cdfss.reports.escape import spreadsheet_cell
from cdfss.scoring import stretch

MAX_CLASSES = 254
OVERLAY_SIDE = 1024
# Black for the background, then hues a golden angle apart, so that neighbours in the list differ most.
PALETTE = np.array(
    [(0, 0, 0), *(colorsys.hsv_to_rgb((0.33 + 0.382 * index) % 1, 0.9, 255) for index in range(255))], np.uint8
)


def label_map(predictions: Sequence[Prediction], shape: tuple[int, ...]) -> np.ndarray:
    """(H, W) uint8: 0, or a class's number from 1. In an overlap the higher score wins, then the earlier class."""
    labels = np.zeros(shape, np.uint8)
    for index, prediction in sorted(enumerate(predictions), key=lambda each: (each[1].score or 0, -each[0])):
        if not prediction.info.get("fell_back"):
            np.copyto(labels, np.uint8(index + 1), where=stretch(prediction.mask.numpy(), shape))
    return labels


def mask_file(labels: np.ndarray, classes: int) -> bytes:
    """0/255 for one class; for several, their numbers with a palette."""
    picture = Image.fromarray(labels * np.uint8(255) if classes == 1 else labels)
    if classes > 1:
        picture.putpalette(PALETTE.tobytes())
    return _encoded(picture, "PNG", compress_level=1)


def overlay_file(image: np.ndarray, labels: np.ndarray) -> bytes:
    picture = Image.fromarray(image)
    picture.thumbnail((OVERLAY_SIDE, OVERLAY_SIDE))
    small = Image.fromarray(labels).resize(picture.size, Image.Resampling.NEAREST)
    numbers = np.asarray(small)
    width = 3 if max(picture.size) < 600 else 5
    edge = (np.asarray(small.filter(ImageFilter.MinFilter(width))) != numbers) & (numbers > 0)
    opacity = np.where(edge, 255, np.where(numbers > 0, 80, 0)).astype(np.uint8)
    picture.paste(Image.fromarray(PALETTE[numbers]), mask=Image.fromarray(opacity))
    return _encoded(picture, "JPEG", quality=90)


def areas(labels: np.ndarray, classes: int) -> list[int]:
    return [int(np.count_nonzero(labels == number + 1)) for number in range(classes)]


def measured(done: Done, path: Path) -> Done:
    """With the areas of a mask that the user has corrected, and no scores."""
    labels, classes = _read_labels(path, len(done.classes)), len(done.classes)
    return done.model_copy(update={"pixels": labels.size, "areas": areas(labels, classes), "scores": [None] * classes})


def write_scores(path: Path, done: Iterable[Done], corrected: Container[str], failed: Mapping[str, str]) -> None:
    """The doubtful first: failures, then by rising score, then by rising area. Corrected masks come last."""

    def doubt(row: tuple[Done, int]) -> tuple[bool, float, float, str]:
        each, index = row
        return each.name in corrected, each.scores[index] or 0, each.areas[index] / each.pixels, each.name

    rows = sorted(((each, index) for each in done for index in range(len(each.classes))), key=doubt)
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        table = csv.DictWriter(
            file, ["image", "mask", "class", "value", "status", "score", "area", "fraction", "error"]
        )
        table.writeheader()
        for image, error in failed.items():
            table.writerow({"image": spreadsheet_cell(image), "status": "failed", "error": spreadsheet_cell(error)})
        for each, index in rows:
            score, area = each.scores[index], each.areas[index]
            texts = {"image": each.path, "mask": each.mask, "class": each.classes[index]}
            figures = {
                "value": 255 if len(each.classes) == 1 else index + 1,
                "status": "corrected" if each.name in corrected else "found" if area else "absent",
                "score": "" if score is None else f"{score:.4f}",
                "area": area,
                "fraction": f"{area / each.pixels:.6f}",
            }
            table.writerow({key: spreadsheet_cell(text) for key, text in texts.items()} | figures)


def write_coco(path: Path, masks: Iterable[tuple[Done, Path]], classes: Sequence[str]) -> None:
    """One annotation for each class in each image. Made from the mask files, so it has the user's corrections."""
    categories = [{"id": number, "name": name} for number, name in enumerate(classes, 1)]
    images: list[dict[str, Any]] = []
    count = 0
    with path.open("w", encoding="utf-8") as file:
        file.write(
            f'{{"info": {{"description": "Model-labelled"}}, "categories": {json.dumps(categories)}, "annotations": ['
        )
        for image_id, (done, mask_path) in enumerate(masks, 1):
            labels = _read_labels(mask_path, len(classes))
            # The name has the folders that keep equal file names apart.
            file_name = "/".join([*done.name.split("/")[:-1], done.inner.rpartition("/")[2]])
            images.append({"id": image_id, "file_name": file_name, "width": labels.shape[1], "height": labels.shape[0]})
            for number, score in enumerate(done.scores, 1):
                if (mask := labels == number).any():
                    count += 1
                    ids = {"id": count, "image_id": image_id, "category_id": number}
                    file.write("," * (count > 1) + "\n" + json.dumps(ids | _annotation(mask, score)))
        file.write(f'], "images": {json.dumps(images)}}}\n')


def _read_labels(path: Path, classes: int) -> np.ndarray:
    if classes == 1:
        return read_mask(path)
    found = read_labels(path)
    labels = np.zeros(found.values.shape, np.uint8)
    for number in range(1, classes + 1):  # by colour, which an editor keeps even where it drops the palette
        labels[found.pick(parse_label(f"#{PALETTE[number].tobytes().hex()}"))] = number
    return labels if labels.any() else found.values


def _annotation(mask: np.ndarray, score: float | None) -> dict[str, Any]:
    runs = rle.encode(np.asfortranarray(mask, np.uint8))
    return {
        "segmentation": {"size": runs["size"], "counts": runs["counts"].decode()},
        "area": int(rle.area(runs)),
        "bbox": rle.toBbox(runs).tolist(),
        "iscrowd": 0,
    } | ({} if score is None else {"score": score})


def _encoded(picture: Image.Image, kind: str, **options: int) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, kind, **options)
    return buffer.getvalue()
