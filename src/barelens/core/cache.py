"""Results that are computed once and shared between runs and MPI ranks."""

import hashlib
import json
import os
import sys
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from barelens.core.arrays import Array
from barelens.core.files import atomic_path

_CHECKSUM = "checksum"


def cache_folder() -> Path:
    """Return ``BARELENS_CACHE``, or else the user's cache folder."""
    return Path(os.environ.get("BARELENS_CACHE") or user_cache_path("barelens"))


def digest(settings: Any) -> str:
    """Return a short hash of anything that JSON can hold, or of arrays."""
    text = json.dumps(settings, sort_keys=True, default=lambda array: np.asarray(array).tolist())
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def cache_path(kind: str, settings: Any) -> Path:
    """Return the file of a cache entry."""
    return cache_folder() / f"{kind}-{digest(settings)}.npz"


def cached(kind: str, settings: Any, build: Callable[[], dict[str, Array]]) -> dict[str, Array]:
    """Return the arrays of `build`, from the cache if it has them for these `settings`.

    One process builds while the others wait. A hit takes no lock, so a filled cache may be
    read-only; a miss on a read-only cache is computed and not kept.
    """
    path = cache_path(kind, settings)
    if (arrays := _load(path)) is not None:
        return arrays
    with ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(path.with_suffix(".lock")))
        except OSError as error:
            print(f"barelens: not caching in {path.parent}: {error.strerror}", file=sys.stderr)
            return build()
        if (arrays := _load(path)) is None:
            arrays = build()
            with atomic_path(path) as scratch:
                np.savez(scratch, allow_pickle=False, **arrays, **{_CHECKSUM: _checksum(arrays)})
    return arrays


def _checksum(arrays: dict[str, Array]) -> Any:
    """Cover the names and shapes too: a damaged index can hide an array without any error."""
    layout = repr([(name, array.shape, array.dtype.str) for name, array in arrays.items()])
    return zlib.crc32(layout.encode()) + sum(zlib.crc32(x.tobytes()) for x in arrays.values())


def _load(path: Path) -> dict[str, Array] | None:
    """Read an entry. A damaged one counts as absent, since it can be rebuilt."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        return arrays if arrays.pop(_CHECKSUM) == _checksum(arrays) else None
    except Exception:  # One changed byte can raise almost anything from zipfile and NumPy.
        return None
