"""Read and write the points of the index's images. They are deleted together with their vector."""

import json
import zlib
from collections.abc import Iterator

from spirula.aliases import Array
from spirula.search.details.points import Points
from spirula.search.store import Store

_BLOCK = 256


def add(store: Store, number: int, data: bytes) -> None:
    store.rows("INSERT OR IGNORE INTO points VALUES (?, ?, ?)", number, zlib.crc32(data), data)


def packed(store: Store, ids: list[int]) -> dict[int, bytes]:
    """Map each of `ids` to its packed points, or raise an error if any fail their checksum."""
    query = "SELECT vector, checksum, CAST(data AS BLOB) FROM points WHERE vector IN (SELECT value FROM json_each(?))"
    rows = store.rows(query, json.dumps(ids))
    if any(zlib.crc32(data) != checksum for _, checksum, data in rows):
        raise store.repairable("an image's details have changed")
    return {number: data for number, _, data in rows}


def by_id(store: Store, ids: Array) -> dict[int, Points]:
    return {number: Points.unpack(data) for number, data in packed(store, ids.tolist()).items()}


def each_packed(store: Store, ids: Array) -> Iterator[tuple[int, bytes]]:
    for first in range(0, len(ids), _BLOCK):
        yield from packed(store, ids[first : first + _BLOCK].tolist()).items()


def damaged_ids(store: Store) -> list[int]:
    """Return the ids of the vectors whose points are missing or fail their checksum."""
    with store.transaction() as database:
        rows = database.execute(
            "SELECT id, points.checksum, CAST(points.data AS BLOB) FROM vectors LEFT JOIN points ON vector = id"
        )
        return [number for number, checksum, data in rows if data is None or zlib.crc32(data) != checksum]
