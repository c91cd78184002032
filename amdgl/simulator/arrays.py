"""The regions of global memory: the code object's sections, and copies of the caller's arrays."""

from collections.abc import Sequence

import numpy as np

from amdgl.runtime.arguments import Argument
from amdgl.runtime.spans import KEPT_ALIGNMENT, Span, address_among, spans_of
from amdgl.simulator.image import Image
from amdgl.simulator.memory.device import PADDING, region_address
from amdgl.simulator.state import UNWRITTEN_BYTE


class GlobalMemory:
    def __init__(self, image: Image, arguments: Sequence[Argument], mapped: Sequence[np.ndarray]) -> None:
        self.spans: list[Span] = []
        for section in image.sections:
            self.add_data(section.name, section.contents.tobytes(), section.is_writable)
        for span in spans_of(arguments, mapped):
            self._add(span, span.start % KEPT_ALIGNMENT)

    def _add(self, span: Span, misalignment: int = 0) -> int:
        place = region_address(len(self.spans), span.size) + misalignment
        span.address = span.start if span.is_mapped else place
        self.load(span)
        self.spans.append(span)
        return span.address

    def load(self, span: Span) -> None:
        span.load(np.empty(span.size + PADDING, np.uint8), UNWRITTEN_BYTE)

    def add_data(self, name: str, contents: bytes, is_writable: bool = False) -> int:
        """Give its address."""
        array = np.frombuffer(bytearray(contents) if is_writable else contents, np.uint8)
        return self._add(Span.of(name, array, is_argument=False))

    def address_of(self, array: np.ndarray) -> int:
        return address_among(self.spans, array)
