"""Summarise an index for `spirula info`."""

import os
from contextlib import closing
from typing import Any

from spirula.aliases import FilePath
from spirula.search import roots, vectors
from spirula.search.store import Store


def summarise(path: FilePath) -> dict[str, Any]:
    with closing(Store(path)) as store, store.transaction():
        counts = dict(store.rows("SELECT folder, count(*) FROM images GROUP BY folder"))
        return {
            "kind": "index",
            "format": store.version,
            "descriptor": store.record().spec,
            "size": vectors.vector_size(store),
            "details": store.has_details,
            "images": sum(counts.values()),
            "folders": [
                {"path": root, "images": counts.get(folder, 0), "present": os.path.isdir(root)}
                for folder, root in roots.locate(store).items()
            ],
            "search": "shortlist" if store.value("SELECT 1 FROM shortlist") else "exact",
            "bytes": os.path.getsize(path),
        }
