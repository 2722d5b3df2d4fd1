"""Turn verified pairs of copies into groups, in each of which the first file can replace all the others."""

import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from spirula.search.copies.comparison import Edits
from spirula.search.copies.files import File
from spirula.search.copies.pictures import Traits
from spirula.search.copies.records import Pair

_SAME_AREA = 0.985  # a picture that shows this fraction of another does not count as cropped
_SAME_GAIN = 1.04  # within this factor, two pictures count as equally bright
# A JPEG with this step or less (quality 75 or more) counts as good as any. Among such files the oldest is preferred, as
# the likeliest original.
_FINE_STEP = 8
_COARSER = 1.4  # a JPEG counts as recompressed if its step is more than this multiple of the other's
_CLIPPED = 274  # a highlight that a gain takes past this level was clipped; JPEG's ringing alone can pass 255


class Copy(NamedTuple):
    """One file in a group of duplicates, as `Index.copies` gives it.

    Attributes
    ----------
    path : pathlib.Path
        The file's absolute path.
    width, height : int
        The image's size in pixels.
    bytes : int
        The file's size.
    differences : tuple of str
        How it differs from the first file of its group, in words such as ``smaller`` and ``cropped``. It is empty if
        the two have the same bytes.
    identical_to : pathlib.Path or None
        The first file of the group that has the same bytes, unless that is this file.

    Examples
    --------
    >>> Copy(Path("small.jpg"), 320, 240, 18_000, ("smaller", "recompressed"), None).summary
    'smaller, recompressed'
    """

    path: Path
    width: int
    height: int
    bytes: int
    differences: tuple[str, ...]
    identical_to: Path | None

    @property
    def summary(self) -> str:
        """How the file differs from the first of its group, in a few words.

        Examples
        --------
        >>> Copy(Path("b.jpg"), 640, 480, 52_000, (), Path("a.jpg")).summary
        'identical to a.jpg'
        """
        twin = [f"identical to {self.identical_to.name}"] if self.identical_to else []
        return ", ".join([*self.differences, *twin]) or "best to keep"


class Version(NamedTuple):
    """One version of a picture: the files that have the same bytes, and so share a vector's id."""

    id: int
    files: list[File]
    shape: tuple[int, int]
    traits: Traits


def disjoint_sets(pairs: Iterable[Pair], others: Iterable[int] = ()) -> Any:
    """Return SciPy's `DisjointSet` in which each pair is merged, and which also holds `others`."""
    from scipy.cluster.hierarchy import DisjointSet  # here, because SciPy is slow to import

    sets = DisjointSet(others)
    for one, other in pairs:
        sets.add(one)
        sets.add(other)
        sets.merge(one, other)
    return sets


def components(pairs: Iterable[Pair]) -> list[list[int]]:
    """Return the connected components of the graph that has these edges."""
    return [sorted(each) for each in disjoint_sets(pairs).subsets()]


def best_first(versions: list[Version], links: Mapping[int, Mapping[int, Edits]]) -> list[Version]:
    """Sort a connected family of versions, with the best to keep first. `links` has the edits between its copies.

    Colour comes before grey. Then comes the one that shows most, has most pixels, and is least clipped and least
    compressed.
    """
    by_id = {each.id: each for each in versions}
    ages = {each.id: min(map(_age, each.files)) for each in versions}
    # A walk along the links from the oldest version gives each one's area and brightness relative to that.
    waiting = [min(ages, key=ages.__getitem__)]
    areas, gains = {waiting[0]: 1.0}, {waiting[0]: 1.0}
    for number in waiting:
        for other in links[number].keys() - areas.keys():
            areas[other] = areas[number] * links[number][other].share
            gains[other] = gains[number] * links[number][other].gain
            waiting.append(other)
    widest, darkest = max(areas.values()), min(gains, key=gains.__getitem__)

    def sort_key(version: Version) -> tuple[object, ...]:
        number, traits = version.id, version.traits
        is_clipped = by_id[darkest].traits.peak * gains[number] / gains[darkest] > _CLIPPED
        is_retoned = not 1 / _SAME_GAIN < gains[number] < _SAME_GAIN
        # A PNG that was made from a JPEG is no better than that.
        exact_copies = [by_id[other] for other, edits in links[number].items() if edits.is_exact]
        step = max(each.traits.step for each in (version, *exact_copies))
        return (
            traits.is_grey,
            areas[number] < _SAME_AREA * widest,
            -math.prod(version.shape),
            not traits.has_gaps,
            not traits.is_deep,
            is_clipped,
            max(step, _FINE_STEP),
            is_retoned,
            step > 1,
            ages[number],
        )

    return sorted(versions, key=sort_key)


def split(ordered: list[Version], edits: Callable[[int, int], Edits | None]) -> list[list[tuple[Version, Edits]]]:
    """Divide a sorted family into groups. Each member comes with the edits from its group's first version.

    Being a copy is not transitive: a grey picture matches two colourways, and a crop matches two pictures that differ
    outside it. So a version joins a group only if it is a copy of that group's first version, and has nothing that the
    first lacks. If several groups qualify, it joins the one whose framing is most like its own.
    """
    groups: list[list[tuple[Version, Edits]]] = []
    for version in ordered:
        choices = [
            (group, found)
            for group in groups
            if (found := edits(group[0][0].id, version.id)) and _can_replace(group[0][0], version, found)
        ]
        if choices:
            group, found = min(choices, key=lambda choice: round(abs(choice[1].share - 1), 2))
            group.append((version, found))
        else:
            groups.append([(version, Edits())])
    return groups


def _can_replace(kept: Version, version: Version, edits: Edits) -> bool:
    """Whether nothing is lost if `version` is deleted and `kept` stays."""
    own, other = kept.traits, version.traits
    # A wider picture that is newer and coarser is no original, but a copy that has gained a border or a caption.
    is_newer = min(map(_age, kept.files)) > min(map(_age, version.files))
    is_framed = edits.share < _SAME_AREA and is_newer and own.step > max(_COARSER * other.step, _FINE_STEP)
    is_poorer = (
        (own.is_grey and not other.is_grey)
        or (other.has_gaps and not own.has_gaps)
        or (other.is_deep and not own.is_deep)
    )
    is_smaller = edits.share > 1 / _SAME_AREA or math.prod(kept.shape) < _SAME_AREA * math.prod(version.shape)
    return not (is_framed or is_poorer or is_smaller or other.peak / edits.gain > _CLIPPED)


def as_copies(group: list[tuple[Version, Edits]]) -> list[Copy]:
    """List every file of a group, with the oldest first among identical ones."""
    copies = []
    for version, edits in group:
        files = sorted(version.files, key=_age)
        differences = () if version is group[0][0] else _differences(group[0][0], version, edits)
        for file in files:
            twin = None if file is files[0] else Path(files[0].path)
            copies.append(Copy(Path(file.path), *version.shape[::-1], file.bytes, differences, twin))
    return copies


def _age(file: File) -> tuple[float, int, str]:
    """Return a key that sorts the likeliest original first. A copy that keeps the time often has a longer name."""
    return file.modified, len(file.path), file.path


def _differences(kept: Version, version: Version, edits: Edits) -> tuple[str, ...]:
    fineness = math.prod(version.shape) / edits.share / math.prod(kept.shape)
    found = {
        "turned": edits.turn in (1, 2, 3, 5, 7),
        "mirrored": edits.turn >= 4,
        "cropped": edits.share < _SAME_AREA,
        "smaller": fineness < _SAME_AREA,
        "larger": fineness > 1 / _SAME_AREA,
        "brighter": edits.gain > _SAME_GAIN,
        "darker": edits.gain < 1 / _SAME_GAIN,
        "grey": version.traits.is_grey and not kept.traits.is_grey,
        "recompressed": not edits.is_exact and version.traits.step > _COARSER * kept.traits.step,
    }
    return tuple(word for word in found if found[word]) or ("same pixels" if edits.is_exact else "saved again",)
