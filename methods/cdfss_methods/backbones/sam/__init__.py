"""Segment Anything: `segment-anything`'s modules and weights under a faster forward pass."""

from cdfss_methods.backbones.sam.model import SIDE, Decoded, Sam, padded_shape

__all__ = ["SIDE", "Decoded", "Sam", "padded_shape"]
