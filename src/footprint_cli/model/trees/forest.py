"""Any of the three libraries' ensembles as plain arrays, which need no library and no pickle to run."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load_file, save

from footprint_cli.errors import FootprintError
from footprint_cli.model.card import MODEL_FORMAT, ModelCard
from footprint_cli.model.model_file import damaged, write_with_header
from footprint_cli.util.jit import kernel

LEVELS = (0.0, 0.5, 0.9, 1.0)
"""The probabilities at a forest's `knots`."""
BATCH_ROWS = 256


class Tree(NamedTuple):
    """One decision tree, as arrays by node with the root first.

    A row goes left when its feature is at most the limit. A leaf's `left` is negative.
    """

    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    limit: np.ndarray
    value: np.ndarray


class Forest(NamedTuple):
    """All trees in flat arrays. A node's children are consecutive. A leaf leads to itself, so no walk ends early."""

    roots: np.ndarray
    depths: np.ndarray
    child: np.ndarray
    feature: np.ndarray
    limit: np.ndarray
    value: np.ndarray
    knots: np.ndarray
    """The sums of the trees' values at which the building probability is each of LEVELS."""

    @classmethod
    def of(cls, trees: Iterable[Tree]) -> "Forest":
        parts = []
        roots = [0]
        depths = []
        for tree in trees:
            levels = [np.zeros(1, int)]
            while len(inner := levels[-1][tree.left[levels[-1]] >= 0]):
                levels.append(np.column_stack([tree.left[inner], tree.right[inner]]).ravel())
            order = np.concatenate(levels)
            splits = tree.left[order] >= 0
            child = roots[-1] + np.where(splits, 2 * splits.cumsum() - 1, np.arange(len(order)))
            limit = np.where(splits, np.floor(tree.limit[order]).clip(0, 255), 255)
            parts.append((child, tree.feature[order] * splits, limit, tree.value[order] * ~splits))
            roots.append(roots[-1] + len(order))
            depths.append(len(levels) - 1)
        arrays = roots[:-1], depths, *map(np.concatenate, zip(*parts, strict=True)), LEVELS
        return cls(*(np.asarray(array, kind) for array, kind in zip(arrays, TYPES, strict=True)))

    def sums(self, rows: np.ndarray) -> np.ndarray:
        """For each of (N, features) rows of bytes, the sum of the leaf values that it reaches."""
        return _walk(np.ascontiguousarray(rows), *self[:-1])

    def probabilities(self, rows: np.ndarray) -> np.ndarray:
        return np.interp(self.sums(rows), self.knots, LEVELS).astype(np.float32)

    def calibrated(self, rows: np.ndarray, labels: np.ndarray) -> "Forest":
        """A copy whose probability 0.5 lies at the threshold of best IoU on these rows.

        Uncalibrated, and by colour alone, few roofs would pass 0.5.
        """
        sums = self.sums(rows)
        values, ranks = np.unique(-sums, return_inverse=True)
        found = np.bincount(ranks, labels).cumsum()
        taken = np.bincount(ranks).cumsum()
        last = int(np.argmax(found / (taken + found[-1] - found)))
        threshold = -np.append(values, values[-1] + 1)[last : last + 2].astype(float).mean()
        below = np.append(sums[sums < threshold], threshold - 1)
        above = sums[sums > threshold]
        knots = [np.quantile(below, 0.8), threshold, np.median(above), above.max() + 1]
        return self._replace(knots=np.array(knots))


TYPES = (np.uint32, np.uint32, np.uint32, np.uint8, np.uint8, np.float32, np.float64)


def save_forest(path: Path, forest: Forest, card: ModelCard) -> None:
    write_with_header(path, partial(save, forest._asdict()), "model", MODEL_FORMAT, card)


def _is_whole(forest: Forest) -> bool:
    """Whether it has the form that `Forest.of` gives, which blanked or garbled bytes break."""
    ahead = forest.child.astype(int) - np.arange(len(forest.child))
    return bool(
        np.all(ahead >= 0)
        and np.all(forest.limit[ahead == 0] == 255)
        and np.all(np.diff(forest.roots.astype(int)) > 0)
        and np.isfinite(np.append(forest.value, forest.knots)).all()
        and forest.knots[0] < forest.knots[-1]
    )


def load_forest(path: Path, feature_count: int) -> Forest:
    """Read a forest and check all of its indexes, because the compiled walk checks none."""
    arrays = load_file(path)
    found = [(arrays[name].dtype, arrays[name].ndim) for name in Forest._fields if name in arrays]
    if found == [(kind, 1) for kind in TYPES]:
        forest = Forest(*(arrays[name] for name in Forest._fields))
        count = len(forest.child)
        if (
            {len(nodes) for nodes in forest[2:6]} == {count}
            and (len(forest.depths), len(forest.knots)) == (len(forest.roots), len(LEVELS))
            and np.all(np.append(forest.roots, forest.depths) < count)
            and np.all(forest.child.astype(int) + (forest.limit < 255) < count)
            and np.all(forest.feature < feature_count)
        ):
            if not _is_whole(forest):
                raise damaged(path, "model", "its trees are broken")
            return forest
    raise FootprintError(f"The trees in {path} do not fit the architecture on its card.")


@kernel
def _walk(
    rows: np.ndarray,
    roots: np.ndarray,
    depths: np.ndarray,
    child: np.ndarray,
    feature: np.ndarray,
    limit: np.ndarray,
    value: np.ndarray,
) -> np.ndarray:
    """Many rows go down a tree side by side, so that none waits for memory or a mispredicted branch."""
    sums = np.zeros(len(rows), np.float32)
    nodes = np.empty(BATCH_ROWS, np.uint32)
    for first in range(0, len(rows), BATCH_ROWS):
        some, totals = rows[first : first + BATCH_ROWS], sums[first : first + BATCH_ROWS]
        for tree in range(len(roots)):
            nodes[:] = roots[tree]
            for _ in range(depths[tree]):
                for row in range(len(some)):
                    node = nodes[row]
                    nodes[row] = child[node] + np.uint32(some[row, feature[node]] > limit[node])
            for row in range(len(some)):
                totals[row] += value[nodes[row]]
    return sums
