"""The record of a run's posterior calls, from which a killed run is taken up again."""

from pathlib import Path

import numpy as np

from barelens.core.arrays import Array
from barelens.sampling.target import Evaluate


class Journal:
    """An `Evaluate` that appends each call to a file, and answers from the file while it can.

    A run depends only on its seed and on the posterior's values. Started again with the journal's
    `seed`, it therefore asks for the same points, and catches up with no new call. The file holds
    rows of little-endian doubles, `width` to a row: first the seed, then each point and its values.
    """

    def __init__(self, path: Path, evaluate: Evaluate, width: int, seed: int, chunk: int) -> None:
        """Take up the file at `path` if there is one. It is written every `chunk` calls."""
        self._path, self._evaluate, self._chunk = path, evaluate, chunk
        old = path.read_bytes() if path.is_file() else b""
        rows = np.frombuffer(old, "<f8", len(old) // (8 * width) * width).reshape(-1, width)
        if len(rows) and 0 <= rows[0, 0] < 2**53:
            self.seed, self._waiting = int(rows[0, 0]), rows[1:]
        else:
            self.seed, self._waiting = seed, rows[:0]
            path.write_bytes(np.full(width, seed, "<f8").tobytes())
        self._row_bytes, self._used = 8 * width, 1

    def __call__(self, points: Array) -> Array:
        size, known = points.shape[1], self._waiting[: len(points)]
        same = np.isclose(known[:, :size], points[: len(known)], rtol=1e-8, atol=0).all(axis=1)
        count = int(np.argmin(np.append(same, False)))
        parts = [known[:count, size:]]
        self._waiting, self._used = self._waiting[count:], self._used + count
        for first in range(count, len(points), self._chunk):
            new = points[first : first + self._chunk]
            parts.append(self._evaluate(new))
            with self._path.open("ab") as file:
                # This drops half a row, or calls on a path that the run no longer takes.
                file.truncate(self._used * self._row_bytes)
                file.write(np.hstack([new, parts[-1]]).astype("<f8").tobytes())
            self._waiting, self._used = self._waiting[:0], self._used + len(new)
        return np.vstack(parts)
