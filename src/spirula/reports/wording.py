"""Sentences that must read the same in the terminal and in the reports."""

from collections.abc import Sequence
from itertools import pairwise


def explain_order(distances: Sequence[float], has_avoided: bool) -> str | None:
    """Return a note on why the distances of a search's results do not rise, or None if they do.

    `has_avoided` says whether the search was given examples of what is not wanted.
    """
    if all(nearer <= farther for nearer, farther in pairwise(distances)):
        return None
    if has_avoided:
        return "The best match is first. The distances are out of order because images like an avoided one move down."
    return (
        "The best match is first. The distances are out of order because the results are re-ranked: an image moves up "
        "if close neighbours or shared details link it to the query. --no-rerank sorts by distance alone."
    )
