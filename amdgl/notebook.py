"""Lets layouts and kernels draw themselves in a notebook. The report, far above them, loads only then."""

from importlib import import_module


def notebook_view(value: object) -> str:
    """HTML for a layout, an encoding or a kernel."""
    return import_module("amdgl.report.views").view_of(value)


class Drawable:
    def _repr_html_(self) -> str:
        return notebook_view(self)
