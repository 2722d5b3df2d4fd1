"""A quick classifier, which proposes labels at once while the real model is still learning.

Each image is described once, and reduced to its principal components. Kernel ridge regression on those takes a
fraction of a second. Its constants were chosen on KTH-TIPS, UIUC and Wang, with 3 and 10 labels a class.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.utils.extmath import randomized_svd

from spirula.aliases import Array, Progress
from spirula.batch import describe_each
from spirula.descriptors.base import Description, Descriptor, mean_view
from spirula.images.raster import PageOf
from spirula.workbench.background import background_threads
from spirula.workbench.catalogue import Catalogue

_COMPONENTS = 256
_BATCH = 1000  # images; the components are those of the first batch
_MOST_EXAMPLES = 1500
_GAMMA, _RIDGE = 0.3, 0.003  # the first is relative to the mean squared distance between the examples


class DraftClassifier:
    def __init__(self, descriptor: Descriptor) -> None:
        self._descriptor = descriptor
        self._projection: tuple[Array, Array] | None = None  # the mean, and the matrix
        # The digest in each key tells an edited file. Other threads read this, so it is replaced and never changed.
        self.vectors: dict[tuple[Path, str], Array] = {}

    def describe(self, catalogue: Catalogue, progress: Progress) -> None:
        """Describe the images that are new. Each batch can be used as soon as it is done."""
        vectors = self.vectors
        if len(vectors) < _BATCH:  # the components of so few images may not suit the new ones
            vectors, self._projection = {}, None
        new = [entry for entry in catalogue.digests.items() if entry not in vectors]
        shuffled = [new[number] for number in np.random.default_rng(0).permutation(len(new))]
        for batch in itertools.batched(self._described(shuffled, progress), _BATCH, strict=False):
            entries, rows = zip(*batch, strict=True)
            self.vectors = vectors = vectors | dict(zip(entries, self._project(np.array(rows)), strict=True))

    def propose(self, catalogue: Catalogue, labels: Mapping[Path, str]) -> dict[Path, str]:
        """The likeliest label of each described image that has none, the most doubtful first."""
        known = self.vectors
        vectors = {entry[0]: known[entry] for entry in catalogue.digests.items() if entry in known}
        examples = _balanced([path for path in labels if path in vectors], labels)
        asked = [path for path in vectors if path not in labels]
        classes, numbers = np.unique([labels[path] for path in examples], return_inverse=True)
        if len(classes) < 2 or not asked:
            return {}
        seen = np.array([vectors[path] for path in examples], np.float64)
        gamma = _GAMMA / max(2 * seen.var(axis=0).sum(), 1e-12)
        ridge = KernelRidge(_RIDGE, kernel="rbf", gamma=gamma).fit(seen, np.eye(len(classes))[numbers])
        batches = itertools.batched(asked, _BATCH, strict=False)
        scores = np.vstack([ridge.predict(np.array([vectors[path] for path in batch])) for batch in batches])
        second, best = np.sort(scores, axis=1)[:, -2:].T
        winners = classes[scores.argmax(axis=1)].tolist()
        return {asked[row]: winners[row] for row in np.argsort(best - second, kind="stable").tolist()}

    def _described(
        self, entries: Sequence[tuple[Path, str]], progress: Progress
    ) -> Iterator[tuple[tuple[Path, str], Array]]:
        """An image that cannot be described, as a tiny one cannot, is left out and gets no proposal."""
        first_pages = [PageOf(path, 0) for path, _ in entries]
        outcomes = describe_each(first_pages, self._descriptor, jobs=background_threads(), progress=progress)
        for entry, outcome in zip(entries, outcomes, strict=True):
            if isinstance(outcome, Description):
                yield entry, mean_view(outcome.views)

    def _project(self, rows: Array) -> Array:
        if self._projection is None:
            mean, spread = rows.mean(axis=0), rows.std(axis=0)
            scale = spread + spread.mean() + 1e-12  # the mean spread keeps rare bins quiet
            axes = randomized_svd((rows - mean) / scale, min(_COMPONENTS, *rows.shape), n_iter=2, random_state=0)[2]
            self._projection = mean, (axes / scale).T
        mean, matrix = self._projection
        return np.asarray((rows - mean) @ matrix)


def _balanced(paths: Sequence[Path], labels: Mapping[Path, str]) -> list[Path]:
    """The classes take turns, each giving its newest label first, until there are enough."""
    by_class: dict[str, list[Path]] = {}
    for path in reversed(paths):
        by_class.setdefault(labels[path], []).append(path)
    in_turns = itertools.chain.from_iterable(itertools.zip_longest(*by_class.values()))
    return list(itertools.islice(filter(None, in_turns), _MOST_EXAMPLES))
