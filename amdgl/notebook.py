"""Lets layouts and kernels draw themselves in a notebook."""

from collections.abc import Callable
from typing import ClassVar


class Drawable:
    view_of: ClassVar[Callable[..., str]]
    """Gives the HTML. The report does the drawing, and the package's root connects it here."""

    def _repr_html_(self) -> str:
        return Drawable.view_of(self)
