"""From a config to the methods and task lists of a run. Nothing here loads a model."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cdfss import registry
from cdfss.config import RunConfig, Variant
from cdfss.dataset import Dataset
from cdfss.errors import BenchError, unknown
from cdfss.files import short_hash
from cdfss.fingerprint import describe
from cdfss.method import Method
from cdfss.overrides import Owner, check_overrides
from cdfss.protocols import PROTOCOLS, make_task_list
from cdfss.records import Entry, MethodInfo
from cdfss.runtime import Runtime
from cdfss.tasks import TaskList
from cdfss.weights import Weights

MAX_VARIANTS = 1000
DEMONSTRATION = {"datasets": ["shapes"], "size": "small", "seeds": [0, 1], "limit": 6}


@dataclass(eq=False)
class Contender:
    """One row of the tables. `method` stays unloaded; `loaded` makes a copy that can be let go of."""

    label: str
    name: str
    method: Method

    @cached_property
    def info(self) -> MethodInfo:
        return describe(self.name, self.method)

    def entry(self, tasks: TaskList) -> Entry:
        return Entry(label=self.label, fingerprint=self.info.fingerprint, tasks=tasks.info.hash)

    def loaded(self) -> Method:
        method = type(self.method)(self.method.settings, self.method.runtime)
        method.load()
        return method


@dataclass(eq=False)
class Source:
    """A data set and the run's task lists on it."""

    name: str
    dataset: Dataset
    lists: list[TaskList]


class Plan:
    def __init__(self, config: RunConfig, device: str = "cpu") -> None:
        if config.protocol not in PROTOCOLS:
            raise unknown("protocol", config.protocol, PROTOCOLS)
        variants = list(expand(config.methods))
        owners = [method_owner(variant) for variant in variants]
        self.demonstration = False
        if not config.datasets:
            config = self._with_default_datasets(config)
        self.config = config
        self.runtime = config.runtime(device)
        self._datasets = {name: _dataset_owner(name) for name in config.datasets}
        self._protocol = Owner(PROTOCOLS[config.protocol].Settings, [config.protocol])
        check_overrides(config.set, [*owners, *self._datasets.values(), self._protocol])
        self.contenders = [
            contender(variant, owner, config.set, self.runtime) for variant, owner in zip(variants, owners, strict=True)
        ]
        check_weight_names(self.runtime, self.contenders)

    @cached_property
    def datasets(self) -> dict[str, Dataset]:
        config = self.config
        return {
            registry.name_of(name): registry.open_dataset(name, config.data_folder, owner.values(config.set), config.protocol)
            for name, owner in self._datasets.items()
        }

    @cached_property
    def sources(self) -> list[Source]:
        config = self.config
        protocol = PROTOCOLS[config.protocol](self._protocol.settings(config.set))
        sources = []
        for name, dataset in self.datasets.items():
            lists = [
                make_task_list(name, dataset, protocol, shots, seed, config.limit, config.absent)
                for shots, seed in itertools.product(config.shots, config.seeds or protocol.default_seeds)
            ]
            sources.append(Source(name, dataset, list({tasks.info.hash: tasks for tasks in lists}.values())))
        return sources

    @property
    def lists(self) -> list[TaskList]:
        return [tasks for source in self.sources for tasks in source.lists]

    @property
    def downloads(self) -> list[Weights]:
        """The weights that are not on this machine yet."""
        return missing_weights([each.method for each in self.contenders])

    @property
    def out(self) -> Path:
        """The run folder. By default its name follows from what is asked, but not from where it runs."""
        config = self.config
        if config.out:
            return config.out.expanduser()
        labels, datasets = [each.label for each in self.contenders], list(self.datasets)
        asked = config.model_dump(mode="json", include={"protocol", "shots", "seeds", "limit", "absent", "precision"})
        asked |= {"settings": repr([config.set, [each.method.settings for each in self.contenders], config.weights])}
        words = config.title or "_".join(["+".join(labels), "+".join(datasets), self.runtime.size])
        name = re.sub(r"[^\w+]+", "-", words.lower()).strip("-")[:60]
        return Path("results", f"{name}_{short_hash([labels, datasets, self.runtime.size, asked])[:6]}")

    def _with_default_datasets(self, config: RunConfig) -> RunConfig:
        if found := [name for name in registry.registered(registry.DATASETS) if _runs_by_default(name, config)]:
            return config.model_copy(update={"datasets": found})
        if config.size or config.data or "random" in config.weights:
            raise BenchError(
                f"No cross-domain data set was found under {config.data_folder}. Point --data or $CDFSS_DATA at the "
                "downloads (`bench data list` says where to get them), or use --datasets shapes, which needs none."
            )
        self.demonstration = True
        return config.model_copy(update={key: getattr(config, key) or value for key, value in DEMONSTRATION.items()})


def expand(variants: Sequence[Variant]) -> Iterator[Variant]:
    """Unroll sweeps, and give each variant a label of its own."""
    if sum(math.prod(map(len, variant.sweep.values())) for variant in variants) > MAX_VARIANTS:
        raise BenchError(f"That is over {MAX_VARIANTS} variants. Sweep fewer values at a time.")
    seen: dict[str, Variant] = {}
    for variant in variants:
        base = variant.label or registry.short_name(registry.name_of(variant.method))
        for values in itertools.product(*variant.sweep.values()):
            swept = dict(zip(variant.sweep, values, strict=True))
            label = f"{base} ({', '.join(f'{key}={value}' for key, value in swept.items())})" if swept else base
            one = Variant(method=variant.method, label=label, settings=variant.settings | swept)
            if label not in seen:
                yield seen.setdefault(label, one)
            elif seen[label] != one:
                raise BenchError(f"Two variants have the label {label!r}. Give each its own `label` in a config file.")


def method_owner(variant: Variant) -> Owner:
    name = registry.name_of(variant.method)
    kind = registry.method_class(variant.method).Settings
    return Owner(kind, [registry.short_name(name), name], variant.label, variant.settings)


def contender(variant: Variant, owner: Owner, overrides: dict[str, object], runtime: Runtime) -> Contender:
    method = registry.method_class(variant.method)(owner.settings(overrides), runtime)
    return Contender(variant.label, registry.name_of(variant.method), method)


def make_contenders(variants: Sequence[Variant], overrides: dict[str, object], runtime: Runtime) -> list[Contender]:
    """For commands that have methods and no data set."""
    owned = [(variant, method_owner(variant)) for variant in expand(variants)]
    check_overrides(overrides, [owner for _, owner in owned])
    return [contender(variant, owner, overrides, runtime) for variant, owner in owned]


def check_weight_names(runtime: Runtime, contenders: Sequence[Contender]) -> None:
    """A misspelt name would otherwise run the default weights without a word."""
    used = {weights.name for each in contenders for weights in each.method.weights()}
    for name in runtime.weights:
        if name not in used:
            raise unknown("weights name for these methods", name, used)


def missing_weights(methods: Sequence[Method]) -> list[Weights]:
    needed = {
        weights: None
        for method in methods
        for weights in method.weights()
        if not method.runtime.random_weights and weights.name not in method.runtime.weights
    }
    return [weights for weights in needed if weights.find() is None]


def _dataset_owner(dataset: str | type) -> Owner:
    name = registry.name_of(dataset)
    names = [registry.short_name(registry.split_argument(name)[0]), name]
    return Owner(registry.dataset_class(dataset).Settings, names)


def _runs_by_default(name: str, config: RunConfig) -> bool:
    try:
        dataset = registry.open_dataset(name, config.data_folder, None, config.protocol)
        return dataset.cross_domain and dataset.root.exists()
    except BenchError:  # not here, or a broken plugin
        return False
