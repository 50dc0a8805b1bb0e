"""What makes one method's results differ from another's: settings, weights, precision and code."""

import ast
import hashlib
import inspect
import sys
from collections.abc import Iterator
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType
from typing import Any

from cdfss import registry
from cdfss.files import short_hash
from cdfss.method import Method
from cdfss.records import MethodInfo


def describe(name: str, method: Method) -> MethodInfo:
    """Finds the method's weights on the way, so that missing ones stop a job before it starts."""
    runtime = method.runtime
    hashes, sources = {}, {}
    for weights in sorted(method.weights(), key=lambda weights: not weights.gated):  # a refusal comes first
        path = runtime.path(weights)
        hashes[weights.name] = weights.content_hash(path) if path else "random"
        own = runtime.weights.get(weights.name) or weights.bundled
        sources[weights.name] = "random" if not path else own.name if own else f"{weights.repo}@{weights.revision}"
    identity: dict[str, Any] = {
        "method": registry.short_name(name),
        "settings": method.settings.model_dump(mode="json"),
        "size": runtime.size,
        "precision": runtime.precision,
        "weights": hashes,
        "code": code_hash(type(method)),
        "random_weights": runtime.random_weights,
    }
    return MethodInfo(
        fingerprint=short_hash(identity),
        sources=sources,
        uses_category=method.uses_category,
        miniature=any(weights.miniature for weights in method.weights()) and not runtime.random_weights,
        caveat=method.caveat,
        citation=method.citation,
        **identity,
    )


def code_hash(cls: type) -> str:
    """Of the class's module and all that it imports, at any depth, from its own folder or from a method package."""
    packages = {
        point.module.split(".")[0] for points in registry.registered(registry.METHODS).values() for point in points
    }
    parts, seen = [], set()
    for owner in cls.__mro__[: cls.__mro__.index(Method)]:
        module = sys.modules.get(owner.__module__)
        file = Path(getattr(module, "__file__", None) or "")
        if not file.is_file():  # typed into a notebook
            parts += [_bytecode(member.__code__) for member in vars(owner).values() if inspect.isfunction(member)]
            continue
        package = getattr(module, "__package__", None) or ""
        waiting = [(file, package)]
        while waiting:
            path, home = waiting.pop()
            if path not in seen:
                seen.add(path)
                source = path.read_bytes()
                parts.append(hashlib.sha256(source).hexdigest())
                for imported in _imports(source, home):
                    waiting += _sources(imported, packages | {package.split(".")[0]}, None if package else file.parent)
    return short_hash(sorted(parts))


def _imports(source: bytes, package: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def _sources(module: str, packages: set[str], beside: Path | None) -> Iterator[tuple[Path, str]]:
    """The module's file and package, found without importing it."""
    top = module.split(".")[0]
    spec = find_spec(top) if top in packages else None
    roots = [Path(place).parent for place in spec.submodule_search_locations or ()] if spec else []
    if beside and beside.name not in ("site-packages", "dist-packages"):
        roots.append(beside)
    for root in roots:
        path = root.joinpath(*module.split("."))
        for file, package in ((path.with_suffix(".py"), module.rpartition(".")[0]), (path / "__init__.py", module)):
            if file.is_file():
                yield file, package


def _bytecode(code: CodeType) -> str:
    constants = [_bytecode(value) if isinstance(value, CodeType) else repr(value) for value in code.co_consts]
    return short_hash([code.co_code.hex(), code.co_names, constants])
