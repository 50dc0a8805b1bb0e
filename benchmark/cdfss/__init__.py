"""A benchmark for cross-domain few-shot segmentation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cdfss.checks import Check as Check
    from cdfss.dataset import Category as Category
    from cdfss.dataset import Dataset as Dataset
    from cdfss.dataset import Sample as Sample
    from cdfss.errors import BenchError as BenchError
    from cdfss.evaluation import run as run
    from cdfss.exchange import export_tasks as export_tasks
    from cdfss.exchange import import_masks as import_masks
    from cdfss.inspection import check_data as check_data
    from cdfss.inspection import list_data as list_data
    from cdfss.inspection import prepare_data as prepare_data
    from cdfss.inventory import available as available
    from cdfss.labelling.fitting import fit as fit
    from cdfss.labelling.segmenting import segment as segment
    from cdfss.method import Context as Context
    from cdfss.method import Method as Method
    from cdfss.method import Prediction as Prediction
    from cdfss.method import Reference as Reference
    from cdfss.method import State as State
    from cdfss.preview import download as download
    from cdfss.preview import dry_run as dry_run
    from cdfss.registry import load_method as load_method
    from cdfss.registry import open_dataset as open_dataset
    from cdfss.reports import report as report
    from cdfss.runtime import Runtime as Runtime
    from cdfss.settings import Settings as Settings
    from cdfss.speed import measure_speed as measure_speed
    from cdfss.states import Fitted as Fitted
    from cdfss.verification import verify as verify
    from cdfss.weights import Weights as Weights

# Imported on first use, so that `bench --help` pays for none of them.
_EXPORTS = {
    "checks": ["Check"],
    "dataset": ["Category", "Dataset", "Sample"],
    "errors": ["BenchError"],
    "evaluation": ["run"],
    "exchange": ["export_tasks", "import_masks"],
    "inspection": ["check_data", "list_data", "prepare_data"],
    "inventory": ["available"],
    "labelling.fitting": ["fit"],
    "labelling.segmenting": ["segment"],
    "method": ["Context", "Method", "Prediction", "Reference", "State"],
    "preview": ["download", "dry_run"],
    "registry": ["load_method", "open_dataset"],
    "reports": ["report"],
    "runtime": ["Runtime"],
    "settings": ["Settings"],
    "speed": ["measure_speed"],
    "states": ["Fitted"],
    "verification": ["verify"],
    "weights": ["Weights"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cdfss' has no attribute {name!r}")
    return getattr(import_module(f"cdfss.{_HOMES[name]}"), name)
