"""Reading a pickle as plain data. None of the code that it names is imported or called."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from cdfss.errors import BenchError


class _Kind:
    """Stands in for `numpy.dtype`, and knows numbers only."""

    def __init__(self, code: str, *_: object) -> None:
        self.dtype = np.dtype(str(code))
        if self.dtype.kind not in "biufU":
            raise pickle.UnpicklingError(f"it holds an array of {self.dtype}")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array(list[Any]):
    """Stands in for `numpy.ndarray`, as nested lists."""

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, kind, fortran, content = state
        self[:] = _from_buffer(content, kind, shape, "F" if fortran else "C")


def _from_buffer(content: bytes, kind: _Kind, shape: tuple[int, ...], order: Any) -> Any:
    values = np.frombuffer(content, kind.dtype).reshape(shape, order=order)
    return values.tolist() if values.size else []


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_ins = {
            ("collections", "defaultdict"): lambda *_: {},
            ("collections", "OrderedDict"): lambda *_: {},
            ("builtins", "list"): lambda *_: [],  # named only as a defaultdict's factory
            ("builtins", "dict"): lambda *_: {},
            ("_codecs", "encode"): lambda text, _: str.encode(text, "latin-1"),
            ("numpy", "dtype"): _Kind,
            ("numpy", "ndarray"): _Array,
            ("numpy", "_reconstruct"): lambda *_: _Array(),
            ("numpy", "_frombuffer"): _from_buffer,
            ("numpy", "scalar"): lambda kind, content: _from_buffer(content, kind, (), "C"),
        }
        package = module.partition(".")[0].replace("__builtin__", "builtins")
        if (package, name) not in stand_ins:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}")
        return stand_ins[package, name]


def read_pickle(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return _Reader(file).load()
    except Exception as error:  # a damaged pickle can raise anything
        raise BenchError(f"Cannot read {path} as plain data: {error}. Download it again from its source.") from None
