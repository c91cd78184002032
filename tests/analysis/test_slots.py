"""Which stages of a ring are proved to differ."""

import pytest

from amdgl.analysis.flow import Flow
from amdgl.analysis.lds.slots import Slots
from amdgl.dialects import parse, ttg


@pytest.mark.parametrize(
    ("remainder", "stages", "distance"), [("remsi", 3, 2), ("remui", 4, 3), ("remui", 3, None)]
)
def test_an_unsigned_remainder_of_an_index_that_wraps(remainder, stages, distance):
    """For i = 0, both i and i - 1 leave the unsigned remainder 0 by 3."""
    ring, stage = (f"!ttg.memdesc<{by}32xf32, #s, #ttg.shared_memory, mutable>" for by in (f"{stages}x", ""))
    module = parse(f"""#s = #ttg.swizzled_shared<{{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}}>
    module attributes {{"ttg.num-warps" = 1 : i32, ttg.target = "hip:gfx1250"}} {{
      tt.func @k(%i: i32) {{
        %one = arith.constant 1 : i32
        %stages = arith.constant {stages} : i32
        %before = arith.subi %i, %one : i32
        %this = arith.{remainder} %i, %stages : i32
        %last = arith.{remainder} %before, %stages : i32
        %ring = ttg.local_alloc : () -> {ring}
        %a = ttg.memdesc_index %ring[%this] : {ring} -> {stage}
        %b = ttg.memdesc_index %ring[%last] : {ring} -> {stage}
        tt.return
      }}
    }}""")
    slots = Slots(Flow(module))
    this, last = (slots[op.result] for op in module.walk() if isinstance(op, ttg.MemDescIndexOp))
    assert this.distance_to(last) == distance
