"""Whole-or-nothing writes, content hashes and the cache folder."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

REMEMBER_ABOVE = 32 << 20  # bytes; smaller files hash about as fast as a note on them is read


def cache_folder() -> Path:
    """`$CDFSS_CACHE`, or `cdfss-bench` in the user's cache. All that it holds can be made again."""
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("CDFSS_CACHE") or Path(home, "cdfss-bench"))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` once the block ends, so that no reader sees half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes | str) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def stays_inside(path: Path, folder: Path) -> bool:
    """With links followed."""
    return path.resolve().is_relative_to(folder.resolve())


def short_hash(value: Any) -> str:
    """16 hex digits that stand for a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()[:16]


def file_hash(path: Path) -> str:
    """SHA-256 of the contents. A large file is read again only once it has been touched."""
    stat = path.stat()
    note = None
    if stat.st_size > REMEMBER_ABOVE:
        identity = [str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
        note = cache_folder() / "hashes" / short_hash(identity)
        if note.is_file():
            return note.read_text()
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if note:
        with suppress(OSError):  # a read-only cache only costs time
            write_whole(note, digest)
    return digest
