"""`amdgl.explain`: why a kernel compiled the way it did."""

from amdgl.report.build import explain
from amdgl.report.report import Report

__all__ = ["Report", "explain"]
