"""From reference files to a state, and from a state file back to its method."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open

from cdfss import calls, registry
from cdfss.config import RuntimeOptions, Variant, given
from cdfss.errors import BenchError
from cdfss.images import paired_files, read_pair
from cdfss.loading import as_tensor
from cdfss.method import Method, Reference
from cdfss.overrides import check_overrides
from cdfss.plan import Contender, check_weight_names, contender, make_contenders, method_owner
from cdfss.progress import Progress
from cdfss.runner import use_device
from cdfss.runtime import Runtime, choose_device
from cdfss.states import FORMAT, Fitted, Origin

Paths = Path | str | Iterable[Path | str]


def as_paths(paths: Paths) -> list[Path]:
    return [Path(path).expanduser() for path in ([paths] if isinstance(paths, Path | str) else paths)]


@dataclass(frozen=True)
class Examples:
    """The labelled files of one class."""

    pairs: list[tuple[Path, Path]]
    category: str = ""
    label: str | None = None  # which of the masks' labels is the class
    seed: int = 0

    @staticmethod
    def pair(images: Paths, masks: Paths) -> list[tuple[Path, Path]]:
        image_paths, mask_paths = as_paths(images), as_paths(masks)
        if not image_paths or len(image_paths) != len(mask_paths):
            raise BenchError(f"Give one --mask for each --image: there are {len(mask_paths)} for {len(image_paths)}.")
        pairs = []
        for image, mask in zip(image_paths, mask_paths, strict=True):
            pairs += paired_files(image, mask) if image.is_dir() and mask.is_dir() else [(image, mask)]
        if not pairs:
            raise BenchError(
                f"No image in {image_paths[0]} has a mask of the same stem in {mask_paths[0]}. Check both."
            )
        return pairs

    def read(self) -> list[Reference]:
        references = []
        for image_path, mask_path in self.pairs:
            image, mask = read_pair(image_path, mask_path, self.label)
            references.append(Reference(as_tensor(image), torch.from_numpy(mask.copy())))
        return references


def fit(
    method: str | type[Method],
    images: Paths,
    masks: Paths,
    out: Path | str | None = None,
    *,
    category: str | None = None,
    label: str | int | None = None,
    seed: int = 0,
    quiet: bool = False,
    **options: Any,
) -> Fitted:
    """Prepare a method on reference files, or folders of them, and save its state to `out`."""
    path = None if out is None else Path(out).expanduser()
    if path and path.exists() and not _is_state(path):
        raise BenchError(f"{path} is there already, and is not a state file. Name another file with --out.")
    examples = Examples(Examples.pair(images, masks), category or "", None if label is None else str(label), seed)
    chosen = choose(method, RuntimeOptions.parse(given(**options), "fit"))
    fitted, _ = prepared(chosen, examples, Progress(quiet))
    if path:
        fitted.save(path)
    return fitted


def runtime_of(options: RuntimeOptions) -> Runtime:
    runtime = options.runtime(choose_device(options.device))
    use_device(runtime.device)
    return runtime


def choose(method: str | type[Method], options: RuntimeOptions) -> Contender:
    runtime = runtime_of(options)
    [chosen] = make_contenders([Variant(method=method)], options.set, runtime)
    check_weight_names(runtime, [chosen])
    return chosen


def prepared(chosen: Contender, examples: Examples, progress: Progress) -> tuple[Fitted, Method]:
    """The state, and the loaded method that made it."""
    if chosen.method.uses_category and not examples.category:
        raise BenchError(f"{chosen.label} needs the name of the class. Give it with --category.")
    references = examples.read()
    origin = Origin(method=chosen.info, category=examples.category, shots=len(references), seed=examples.seed)
    with progress.stage(f"{chosen.label}, {len(references)}-shot", preparation=1):
        method = chosen.loaded()
        state, logged = calls.prepare(method, references, examples.seed, examples.category)
        progress.advance(preparation=1)
    if "warning" in logged:
        progress.say(f"Warning: {logged['warning']}", "yellow")
    return Fitted(state, origin), method


def makers(
    states: Sequence[tuple[str, Fitted]], method: str | type[Method] | None, options: RuntimeOptions
) -> list[Contender]:
    """The method of each named state, with its settings and size, once its weights are known to be the same."""
    variants = [
        Variant(method=_trusted(name, fitted.origin.method.method, method), settings=fitted.origin.method.settings)
        for name, fitted in states
    ]
    # The label lets `--set` beat the stored settings.
    owners = [
        replace(method_owner(each), label=registry.short_name(registry.name_of(each.method))) for each in variants
    ]
    check_overrides(options.set, owners)
    runtimes: dict[tuple[str, str], Runtime] = {}
    found = []
    for (name, fitted), variant, owner in zip(states, variants, owners, strict=True):
        made = fitted.origin.method
        typed = options.model_dump(exclude_unset=True)
        try:
            own = RuntimeOptions.parse({"size": made.size, "precision": made.precision} | typed, "stored")
            runtime = runtimes.setdefault((own.size or "", own.precision), runtime_of(own))
            found.append(contender(variant.model_copy(update={"label": owner.label}), owner, options.set, runtime))
        except BenchError as error:
            raise BenchError(f"{name}: {error}") from None
    for runtime in runtimes.values():
        check_weight_names(runtime, found)
    for (name, fitted), each in zip(states, found, strict=True):
        _check_weights(name, fitted, each)
    return found


def _trusted(state: str, stored: str, named: str | type[Method] | None) -> str | type[Method]:
    """A state file may name an installed method, but never code to run."""
    if named and registry.short_name(registry.name_of(named)) == stored:
        return named
    if named and not registry.plugin_file(registry.name_of(named)):
        raise BenchError(f"{state} was made by {stored}, not by {registry.name_of(named)}. Leave out --method.")
    if stored not in registry.registered(registry.METHODS):
        raise BenchError(
            f"{state} was made by {stored!r}, which is not installed. Install it, or name its file with "
            "--method FILE.py:Class."
        )
    return stored


def _check_weights(name: str, fitted: Fitted, maker: Contender) -> None:
    made, here = fitted.origin.method, maker.info
    for key in sorted(made.weights | here.weights):
        if made.weights.get(key) != here.weights.get(key):
            raise BenchError(
                f"{name} was made with other {key} weights ({made.sources.get(key, 'none')}, at size {made.size}) than "
                f"these ({here.sources.get(key, 'none')}). Pass the same with --weights {key}=PATH, or fit again."
            )


def _is_state(path: Path) -> bool:
    try:
        with safe_open(path, "pt") as file:
            return (file.metadata() or {}).get("format") == FORMAT
    except (OSError, SafetensorError):
        return False
