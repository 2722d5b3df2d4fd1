"""Figures as the terminal, the reports and the pictures all write them."""


def percent(share: float) -> str:
    """Format a share as the web page does: with one decimal, and never rounded up to 100%.

    >>> percent(0.4567), percent(0.99999995), percent(1)
    ('45.7%', '99.9%', '100.0%')
    """
    return "99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def counted(count: int, noun: str) -> str:
    """Return a number with its noun, in the plural if need be.

    >>> counted(1, "class"), counted(2, "class"), counted(1200, "image")
    ('1 class', '2 classes', '1,200 images')
    """
    if count != 1:
        noun += "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}"
