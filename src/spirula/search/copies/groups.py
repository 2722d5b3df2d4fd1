"""From pairs of copies to groups in which the first file can stand for all the others."""

import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from spirula.search.copies.comparison import Edits
from spirula.search.copies.files import File
from spirula.search.copies.pictures import Traits
from spirula.search.copies.records import Pair

_SAME_AREA = 0.985  # a picture that shows this much of another is no crop of it
_SAME_GAIN = 1.04
_FINE_STEP = 8  # JPEG of quality 75 or more is as good as any, and the oldest file is likeliest to be the original
_COARSER = 1.4  # times another JPEG's step
_CLIPPED = 274  # a level that is beyond white by more than JPEG overshoots


class Copy(NamedTuple):
    path: Path
    width: int
    height: int
    bytes: int
    differences: tuple[str, ...]  # from the first of its group; empty if the two are identical
    identical_to: Path | None  # the first file of the group that has the same bytes, if that is another

    @property
    def summary(self) -> str:
        """How it differs, in a few words."""
        twin = [f"identical to {self.identical_to.name}"] if self.identical_to else []
        return ", ".join([*self.differences, *twin]) or "best to keep"


class Version(NamedTuple):
    """Files with the same bytes."""

    id: int
    files: list[File]
    shape: tuple[int, int]
    traits: Traits


def linked(pairs: Iterable[Pair], others: Iterable[int] = ()) -> Any:
    """SciPy's disjoint sets of all that the pairs link, and of some others. SciPy is slow to import."""
    from scipy.cluster.hierarchy import DisjointSet

    sets = DisjointSet(others)
    for one, other in pairs:
        sets.add(one)
        sets.add(other)
        sets.merge(one, other)
    return sets


def components(pairs: Iterable[Pair]) -> list[list[int]]:
    return [sorted(each) for each in linked(pairs).subsets()]


def best_first(versions: list[Version], links: Mapping[int, Mapping[int, Edits]]) -> list[Version]:
    """Colour before grey; then the one that shows most, has most pixels, is least clipped and least compressed."""
    by_id = {each.id: each for each in versions}
    ages = {each.id: min(map(_age, each.files)) for each in versions}
    # Each one's area and brightness are found relative to those of the oldest.
    waiting = [min(ages, key=ages.__getitem__)]
    areas, gains = {waiting[0]: 1.0}, {waiting[0]: 1.0}
    for number in waiting:
        for other in links[number].keys() - areas.keys():
            areas[other], gains[other] = (
                areas[number] * links[number][other].share,
                gains[number] * links[number][other].gain,
            )
            waiting.append(other)
    widest, darkest = max(areas.values()), min(gains, key=gains.__getitem__)

    def demerits(version: Version) -> tuple[object, ...]:
        number, traits = version.id, version.traits
        is_clipped = by_id[darkest].traits.peak * gains[number] / gains[darkest] > _CLIPPED
        is_retoned = not 1 / _SAME_GAIN < gains[number] < _SAME_GAIN
        # A PNG that was made from a JPEG is no better than that.
        twins = [by_id[other] for other, edits in links[number].items() if edits.is_exact]
        step = max(each.traits.step for each in (version, *twins))
        loss = (traits.is_grey, areas[number] < _SAME_AREA * widest, -math.prod(version.shape), not traits.has_gaps)
        return *loss, not traits.is_deep, is_clipped, max(step, _FINE_STEP), is_retoned, step > 1, ages[number]

    return sorted(versions, key=demerits)


def split(ordered: list[Version], edits: Callable[[int, int], Edits | None]) -> list[list[tuple[Version, Edits]]]:
    """Being a copy does not carry over: a grey picture matches two colourways, and a crop two that differ beyond it.

    So a version joins a group only if it is a copy of the first one itself, and has nothing that that one lacks. Of
    several such groups, it joins the one whose frame is most like its own.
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
    own, other = kept.traits, version.traits
    # A wider picture that is newer and coarser is no original, but a copy that has gained a border or a caption.
    is_newer = min(map(_age, kept.files)) > min(map(_age, version.files))
    is_framed = edits.share < _SAME_AREA and is_newer and own.step > max(_COARSER * other.step, _FINE_STEP)
    is_poorer = own.is_grey > other.is_grey or own.has_gaps < other.has_gaps or own.is_deep < other.is_deep
    is_smaller = edits.share > 1 / _SAME_AREA or math.prod(kept.shape) < _SAME_AREA * math.prod(version.shape)
    return not (is_framed or is_poorer or is_smaller or other.peak / edits.gain > _CLIPPED)


def listed(group: list[tuple[Version, Edits]]) -> list[Copy]:
    copies = []
    for version, edits in group:
        files = sorted(version.files, key=_age)
        differences = () if version is group[0][0] else _differences(group[0][0], version, edits)
        for file in files:
            twin = None if file is files[0] else Path(files[0].path)
            copies.append(Copy(Path(file.path), *version.shape[::-1], file.bytes, differences, twin))
    return copies


def _age(file: File) -> tuple[float, int, str]:
    """A copy that keeps the time often has a longer name."""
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
