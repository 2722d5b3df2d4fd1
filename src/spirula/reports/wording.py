"""Figures and sentences that must read the same in the terminal and in the reports."""

from collections.abc import Sequence
from itertools import pairwise


def percent(share: float) -> str:
    """Format a share as the web page does: with one decimal, and never rounded up to 100%.

    >>> percent(0.4567), percent(0.99999995), percent(1)
    ('45.7%', '99.9%', '100.0%')
    """
    return "99.9%" if 0.999 < share < 1 else f"{share:.1%}"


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
