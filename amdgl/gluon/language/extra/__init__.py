"""Libraries beyond the core language."""

from amdgl.gluon.language.extra import libdevice

__all__ = ["libdevice"]
