"""Convert a FAISS shortlist to plain arrays and back, because FAISS's own reader is not safe on untrusted bytes."""

import io
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from spirula.aliases import Array

_PIECE_BYTES = 1 << 20


def new_lists(axes: int, centres: int) -> Any:
    import faiss

    return faiss.index_factory(axes, f"IVF{centres},SQ8")


def to_pieces(index: Any) -> Iterator[bytes]:
    """Yield the index in pieces of about a megabyte: first the fitted parameters, and then the inverted lists."""
    import faiss

    projection, lists = faiss.downcast_VectorTransform(index.chain.at(0)), faiss.downcast_index(index.index)
    matrix, offsets, ranges = map(faiss.vector_to_array, (projection.A, projection.b, lists.sq.trained))
    yield _pack(matrix.reshape(lists.d, -1), offsets, lists.quantizer.reconstruct_n(0, lists.nlist), ranges)
    sizes = np.array([lists.invlists.list_size(number) for number in range(lists.nlist)], np.int64)
    filled = np.flatnonzero(sizes)
    for numbers in np.array_split(filled, int(sizes.sum()) * lists.d // _PIECE_BYTES + 1):
        if len(numbers):
            chosen = list(zip(numbers.tolist(), sizes[numbers].tolist(), strict=True))
            ids = [faiss.rev_swig_ptr(lists.invlists.get_ids(number), size) for number, size in chosen]
            codes = [faiss.rev_swig_ptr(lists.invlists.get_codes(number), size * lists.d) for number, size in chosen]
            yield _pack(numbers.repeat(sizes[numbers]), np.concatenate(ids), np.concatenate(codes).reshape(-1, lists.d))


def from_pieces(pieces: Iterable[bytes], size: int) -> Any:
    """Rebuild an index of vectors of `size` values.

    Every shape is checked before FAISS sees it, and a wrong one raises ValueError.
    """
    import faiss

    rest = iter(pieces)
    matrix, offsets, centres, ranges = _unpack(next(rest, b""), *[np.float32] * 4)
    count, axes = centres.shape
    is_finite = all(np.isfinite(each).all() for each in (matrix, offsets, centres, ranges))
    shapes_fit = matrix.shape == (axes, size) and offsets.shape == (axes,) and ranges.shape == (2 * axes,)
    if not (count and axes and is_finite and shapes_fit):
        raise ValueError("its trained parts do not fit together")
    projection, lists = faiss.LinearTransform(size, axes, True), new_lists(axes, count)
    for array, vector in ((matrix.ravel(), projection.A), (offsets, projection.b), (ranges, lists.sq.trained)):
        faiss.copy_array_to_vector(array, vector)
    lists.quantizer.add(centres)
    projection.is_trained = lists.is_trained = True
    for piece in rest:
        numbers, ids, codes = _unpack(piece, np.int64, np.int64, np.uint8)
        shapes_fit = ids.ndim == 1 and numbers.shape == ids.shape and codes.shape == (len(ids), axes)
        if not (shapes_fit and numbers.min() >= 0 and numbers.max() < count):
            raise ValueError("its lists do not fit together")
        starts = np.flatnonzero(np.diff(numbers, prepend=-1)).tolist()
        for first, last in zip(starts, [*starts[1:], len(ids)], strict=True):
            lists.invlists.add_entries(
                int(numbers[first]), last - first, faiss.swig_ptr(ids[first:]), faiss.swig_ptr(codes[first:])
            )
        lists.ntotal += len(ids)
    index = faiss.IndexPreTransform(projection, lists)
    index.ntotal = lists.ntotal
    return index


def _pack(*arrays: Array) -> bytes:
    file = io.BytesIO()
    for array in arrays:
        np.save(file, array, allow_pickle=False)
    return file.getvalue()


def _unpack(piece: bytes, *kinds: type) -> list[Array]:
    file = io.BytesIO(piece)
    return [np.ascontiguousarray(np.lib.format.read_array(file, allow_pickle=False), kind) for kind in kinds]
