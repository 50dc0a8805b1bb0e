"""The readers that every data set, `bench fit` and `bench segment` share."""

import numpy as np

from cdfss.decoding import MAX_PIXELS, PathLike, header, opened, orientation, turned
from cdfss.errors import BenchError
from cdfss.listing import image_files
from cdfss.masks import label_text, read_labels, read_mask
from cdfss.pairing import paired_files

__all__ = ["MAX_PIXELS", "aligned", "image_files", "paired_files", "read_image", "read_mask", "read_pair"]


def read_image(path: PathLike, upright: bool = True) -> np.ndarray:
    """(H, W, 3) uint8 RGB. `upright` applies the EXIF rotation, as viewers and labelling tools do."""
    with opened(path) as picture:
        code = orientation(picture) if upright else 1
        if picture.mode.startswith(("I", "F")):
            pixels = np.repeat(_eight_bits(np.asarray(picture))[..., None], 3, axis=2)
        else:
            picture.info.pop("transparency", None)  # alpha is dropped, and Pillow would warn of that
            pixels = np.asarray(picture if picture.mode == "RGB" else picture.convert("RGB"))
    return turned(pixels, code)


def read_pair(image: PathLike, mask: PathLike, label: int | str | None = None) -> tuple[np.ndarray, np.ndarray]:
    """A reference: (H, W, 3) uint8 and (H, W) bool, never empty. `label` is a value or colour of a label map."""
    pixels, shown = read_image(image), aligned(read_mask(mask, label), image, mask)
    if not shown.any():
        if labels := read_labels(mask).labels:
            has = ", ".join(map(label_text, labels[:20]))
            raise BenchError(f"The reference mask {mask} has no label {label}. Choose from: {has}.")
        raise BenchError(f"The reference mask {mask} is empty. Mark the object in it, or use another reference.")
    return pixels, shown


def aligned(label: np.ndarray, image: PathLike, mask: PathLike) -> np.ndarray:
    """`label`, read from the file `mask`, on the pixels of the upright `image`."""
    shape, code = header(image)
    if label.shape == shape:
        return label
    if code > 4 and label.shape == shape[::-1]:  # drawn in a tool that ignores EXIF
        return turned(label, code)
    raise BenchError(
        f"The mask {mask} is {label.shape[1]}x{label.shape[0]}, but its image {image} is {shape[1]}x{shape[0]}. "
        "Save the mask at the image's size."
    )


def _eight_bits(grey: np.ndarray) -> np.ndarray:
    if grey.dtype.kind == "f" or grey.min() < 0 or grey.max() > 65535:  # no fixed range
        grey = np.nan_to_num(grey.astype(np.float32), posinf=0, neginf=0)
        low, high = float(grey.min()), float(grey.max())
        low, high = (0, 1 if high <= 1 else 255) if low >= 0 and high <= 255 else (low, high)
        return ((grey - low) * (255 / (high - low or 1))).round().astype(np.uint8)
    # Scanners keep 10, 12 or 14 bits in a 16-bit file, which the full range would show as black.
    bits = next(bits for bits in (8, 10, 12, 14, 16) if int(grey.max()) < 1 << bits)
    if bits < 16 and not ((grey % 257).any() and (grey % 256).any()):  # a dark 8-bit image, widened
        bits = 16
    return (grey >> (bits - 8)).astype(np.uint8)
