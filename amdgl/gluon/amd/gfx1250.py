"""Another name for `cdna5`."""

from amdgl.gluon.amd.cdna5 import TensorDescriptor

__all__ = ["TensorDescriptor"]
