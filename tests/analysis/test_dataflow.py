"""The flow graph and the forward solver, through an analysis of which marked ops may have run last."""

import pytest
from xdsl.ir import Dialect

import amdgl
from amdgl.analysis.axis import AxisAnalysis
from amdgl.analysis.dataflow import FlowGraph, ForwardAnalysis
from amdgl.analysis.flow import Flow
from amdgl.dialects.fields import Body, Operand, Operands, Results
from amdgl.dialects.op import Op, RegionBranchOp
from amdgl.dialects.queries import attribute_of
from amdgl.dialects.traits import EFFECTS_OF_BODY, returns_to
from amdgl.plugins import context_with
from amdgl.transforms.canonicalize.dead_code import remove_dead_code


def mark(name):
    return f'ttg.barrier local {{mark = "{name}"}}\n'


class LastMark(ForwardAnalysis):
    visits = 0

    def join(self, first, second):
        return first | second

    def transfer(self, node, op, state):
        self.visits += 1
        return {attribute_of(op, "mark")} if "mark" in op.attributes else state


def graph_of(body, others=""):
    module = amdgl.parse(f"module {{ tt.func @k(%c: i1, %n: i32) {{\n{body}\ntt.return\n}}\n{others} }}")
    return FlowGraph(Flow(module), lambda op: "mark" in op.attributes)


def marks_before(body, others=""):
    """For each mark, the marks that may run just before it. A dot is the start."""
    graph, found = graph_of(body, others), {}
    for node, state in LastMark().solve(graph.starts, {"."}).items():
        if node.op and "mark" in node.op.attributes:
            found.setdefault(attribute_of(node.op, "mark"), set()).update(state)
    return {name: "".join(sorted(state)) for name, state in found.items()}


A, B, C = map(mark, "abc")
BOUNDS = "%0 = arith.constant 0 : i32\n%1 = arith.constant 1 : i32\n%4 = arith.constant 4 : i32\n"
WORKER = (
    "ttg.warp_specialize() default {{ {} ttg.warp_yield }} partition0() num_warps(4) {{ {} ttg.warp_return }}"
)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"scf.if %c {{ {A} }} {B}", {"a": ".", "b": ".a"}),
        (f"scf.if %c {{ {A} }} else {{ {B} }} {C}", {"a": ".", "b": ".", "c": "ab"}),
        (f"scf.for %i = %n to %n step %n : i32 {{ {A} }} {B}", {"a": ".a", "b": ".a"}),
        (f"{BOUNDS} scf.for %i = %0 to %4 step %1 : i32 {{ {A} }} {B}", {"a": ".a", "b": "a"}),
        (
            f"scf.while : () -> () {{ {A} scf.condition(%c) }} do {{ {B} scf.yield }} {C}",
            {"a": ".b", "b": "a", "c": "a"},
        ),
        (f"cf.br ^x ^x: {A} cf.cond_br %c, ^x, ^y ^y: {B}", {"a": ".a", "b": "a"}),
        (f"{A} {WORKER.format('', B)} : () -> () {C}", {"a": ".", "b": ".", "c": "a"}),
    ],
)
def test_states_follow_control_flow(body, expected):
    assert marks_before(body) == expected


def test_a_callee_returns_to_its_own_call():
    callee = f"tt.func private @f(%c: i1) {{ scf.if %c {{ {mark('f')} }} tt.return }}"
    call = "tt.call @f(%c) : (i1) -> ()\n"
    assert marks_before(A + call + B + call + C, callee) == {"a": ".", "b": "af", "c": "bf", "f": "ab"}


def test_a_branch_to_an_earlier_block_need_not_close_a_cycle():
    graph = graph_of(
        f"cf.cond_br %c, ^out, ^on ^out: {A} tt.return ^on: {B} cf.cond_br %c, ^out, ^last ^last:"
    )
    assert not any(arc.is_backward for node in graph.nodes for arc in node.successors)


def test_visits_grow_with_the_depth_of_a_nest_and_no_faster():
    def visits(depth):
        loops = "".join(f"scf.for %i{n} = %n to %n step %n : i32 {{ {mark(n)}" for n in range(depth))
        graph, analysis = graph_of(loops + "}" * depth), LastMark()
        analysis.solve(graph.starts, set())
        return analysis.visits

    assert visits(30) <= 11 * visits(3)


class RepeatOp(RegionBranchOp):
    """A user's loop, which runs its body at least once."""

    name = "user.repeat"
    traits = EFFECTS_OF_BODY
    times = Operand()
    initial = Operands()
    result = Results()
    body = Body()

    def targets_after(self, left):
        return [self.body, self] if left else [self.body]


class AgainOp(Op):
    name = "user.again"
    traits = returns_to(lambda: [RepeatOp])
    values = Operands()


REPEATED = f"""module {{ tt.func @k(%n: i32, %p: !tt.ptr<i32>) {{
    %eight = arith.constant 8 : i32
    %kept, %dead = "user.repeat"(%n, %eight, %n) ({{ ^body(%x: i32, %y: i32):
        {A}
        %next = arith.addi %x, %eight : i32
        %other = arith.muli %y, %y : i32
        "user.again"(%next, %other) : (i32, i32) -> ()
    }}) : (i32, i32, i32) -> (i32, i32)
    {B}
    tt.store %p, %kept : !tt.ptr<i32>
    tt.return }} }}"""


def test_a_user_s_op_takes_part_by_declaring_its_control_flow():
    module = amdgl.parse(REPEATED, context=context_with([Dialect("user", [RepeatOp, AgainOp], [])]))
    graph = FlowGraph(Flow(module), lambda op: "mark" in op.attributes)
    states = LastMark().solve(graph.starts, {"."})
    assert [states[node] for node in graph.nodes if node.op and "mark" in node.op.attributes] == [
        {".", "a"},
        {"a"},
    ]

    (loop,) = (op for op in module.walk() if isinstance(op, RepeatOp))
    assert AxisAnalysis(module)[loop.results[0]].divisibility == (8,)

    remove_dead_code(module)
    module.verify()
    assert (len(loop.operands), len(loop.body.block.args), len(loop.results)) == (2, 1, 1)
    assert not any(op.name == "arith.muli" for op in module.walk())
