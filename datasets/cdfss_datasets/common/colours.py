"""Masks whose classes are the corners of the RGB cube, as in SUIM and DeepGlobe."""

from pathlib import Path

import numpy as np

from cdfss.images import read_image


def colour_bits(mask: Path) -> np.ndarray:
    """(H, W) uint8 from 0 to 7. Each channel is cut at 128, since many of the colours are impure."""
    high = read_image(mask) >> 7
    return high[..., 0] * np.uint8(4) + high[..., 1] * np.uint8(2) + high[..., 2]
