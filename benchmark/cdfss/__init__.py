"""A benchmark for cross-domain few-shot segmentation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cdfss.dataset import Category as Category
    from cdfss.dataset import Dataset as Dataset
    from cdfss.dataset import Sample as Sample
    from cdfss.errors import BenchError as BenchError
    from cdfss.method import Context as Context
    from cdfss.method import Method as Method
    from cdfss.method import Prediction as Prediction
    from cdfss.method import Reference as Reference
    from cdfss.method import State as State
    from cdfss.runtime import Runtime as Runtime
    from cdfss.settings import Settings as Settings
    from cdfss.weights import Weights as Weights

# Imported on first use, so that `bench --help` pays for none of them.
_EXPORTS = {
    "dataset": ["Category", "Dataset", "Sample"],
    "errors": ["BenchError"],
    "method": ["Context", "Method", "Prediction", "Reference", "State"],
    "runtime": ["Runtime"],
    "settings": ["Settings"],
    "weights": ["Weights"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cdfss' has no attribute {name!r}")
    return getattr(import_module(f"cdfss.{_HOMES[name]}"), name)
