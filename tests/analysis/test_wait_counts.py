"""Wait counts, on programs in a small notation.

`L2` is a load of two instructions, `S4` a store of four, and `M4` a masked store; `c` commits; `w1` waits for
all groups but one. `if( a | b )`, `for( a )`, `for3( a )` and `while( a | b )` are control flow, and
`mask( a )` is a region that the counter does not understand.
"""

import random
import re

import pytest
from xdsl.context import Context

from amdgl.dialects import amdg, parse
from amdgl.transforms.prepare.commit_before_wait import CommitBeforeWait
from amdgl.transforms.prepare.update_async_wait_count import UpdateAsyncWaitCount

SIZES = (1, 2, 4)
HEADER = """
#b = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [1], order = [0]}>
#s = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
module attributes {"ttg.num-warps" = 1 : i32, "ttg.threads-per-warp" = 32 : i32, ttg.target = "hip:gfx1250"} {
"""


def pointers(size):
    return f"tensor<{32 * size}x!tt.ptr<f32>, #b>"


def tile(size):
    return f"!ttg.memdesc<{32 * size}xf32, #s, #ttg.shared_memory, mutable>"


def read(words):
    """Nested lists: a word, or (keyword, first branch, second branch)."""
    branches = [[]]
    for word in words:
        if word == ")":
            break
        if word == "|":
            branches.append([])
        else:
            branches[-1].append((word[:-1], *read(words)) if word.endswith("(") else word)
    return (*branches, [])[:2]


def spell(steps):
    return "\n".join(spell_region(*step) if isinstance(step, tuple) else spell_word(step) for step in steps)


def spell_word(word):
    if word in ("c", "call"):
        return {"c": "ttg.async_commit_group", "call": "tt.call @unknown() : () -> ()"}[word]
    size = int(word[1:])
    if word[0] == "w":
        return f"ttg.async_wait {{num = {size} : i32}}"
    if word[0] == "L":
        return f"ttg.async_copy_global_to_local %p{size}, %t{size} : {pointers(size)} -> {tile(size)}"
    mask = f"mask %m{size}" if word[0] == "M" else ""
    return f"amdg.async_copy_local_to_global %t{size}, %p{size} {mask} : {tile(size)} -> {pointers(size)}"


def spell_region(keyword, first, second):
    if keyword == "if":
        return f"scf.if %flag {{ {spell(first)} }}" + (f" else {{ {spell(second)} }}" if second else "")
    if keyword == "mask":
        return f'"ttg.mask"(%flag) ({{ {spell(first)} "ttg.mask.return"() : () -> () }}) : (i1) -> ()'
    if keyword == "while":
        test, body = f"{spell(first)} scf.condition(%flag)", f"{spell(second)} scf.yield"
        return f"scf.while : () -> () {{ {test} }} do {{ {body} }}"
    return f"scf.for %i{id(first)} = %c0 to %c{keyword[3:] or 'n'} step %c1 : i32 {{ {spell(first)} }}"


def waits_of(program, is_called=False, **options):
    arguments = [f"%p{n}: {pointers(n)}, %t{n}: {tile(n)}, %m{n}: tensor<{32 * n}xi1, #b>" for n in SIZES]
    constants = "\n".join(f"%c{n} = arith.constant {n} : i32" for n in range(4))
    signature = ", ".join(["%flag: i1", "%cn: i32", *arguments])
    names, types = ", ".join(re.findall(r"%\w+", signature)), re.sub(r"%\w+: ", "", signature)
    caller = f"tt.func public @caller({signature}) {{ tt.call @kernel({names}) : ({types}) -> () tt.return }}"
    module = parse(
        f"""{HEADER} tt.func private @unknown() {caller * is_called}
        tt.func {"private" if is_called else "public"} @kernel({signature}) {{
        {constants} {spell(read(iter(program.split()))[0])}
        tt.return }} }}""",
        "program.mlir",
    )
    CommitBeforeWait().apply(Context(), module)
    UpdateAsyncWaitCount(**options).apply(Context(), module)
    return [op for op in module.walk() if isinstance(op, amdg.AsyncWaitOp)]


def counts(program, **options):
    return [wait.num_inst for wait in waits_of(program, **options)]


def test_a_masked_store_counts_for_nothing():
    """A wave with no live lane branches over it. Pitfall 3."""
    assert counts("S1 c S4 c w1") == [4]
    assert counts("S1 c M4 c w1") == [0]


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("L1 c if( L4 | L2 ) c w1", [2]),
        ("L1 c L1 if( L4 ) c w1", [1]),
        ("L1 c L1 for( L4 ) c w1", [1]),
        ("L1 c L1 for3( L4 ) c w1", [13]),
        ("L1 c for3( for2( L1 ) ) c w1", [6]),
        ("L4 c L4 c for( w2 L1 c ) w2", [2, 2]),
        ("L1 c while( L2 | L4 ) c w1", [2]),
        ("L4 c L4 c while( w2 | L1 c )", [2]),
        ("L1 c for3( if( L4 | L1 ) ) c w1", [3]),
        ("L1 c L4 c mask( L1 c ) w1", [0]),
        ("L1 c L4 c call w1", [0]),
        ("L1 c call L4 c w1", [4]),
    ],
)
def test_the_least_over_all_paths(program, expected):
    """Zero trips, a missing `else` and an unknown callee included. Pitfall 4."""
    assert counts(program) == expected


def test_a_callee_awaits_its_caller_s_copies():
    """Those may go in either direction. Pitfall 4."""
    assert counts("L2 c S4 c w2") == [6]
    assert counts("L2 c S4 c w2", is_called=True) == [2]


def test_an_empty_group_is_a_group():
    """And the author's number stays on the op. Pitfall 5."""
    (wait,) = waits_of("L1 c L2 c L4 c c w2")
    assert wait.num_inst == 4
    assert wait.attributes["ttg.num_commit_groups"].value.data == 2


def test_a_wait_for_no_groups_covers_uncommitted_copies():
    """Pitfall 6."""
    assert counts("L2 w0") == [0]
    assert counts("L1 c for( w0 L2 )") == [0]
    assert counts("L1 c L2 c L4 w1") == [6]


@pytest.mark.parametrize(
    ("program", "expected", "in_one_order"),
    [
        ("L1 c L2 c S4 c w2", [2], [6]),
        ("S1 c L2 c S4 c w2", [4], [6]),
        ("L1 S1 c L2 c S4 c w2", [2], [6]),
        ("S1 c L2 c L4 c w1", [0], [4]),
        ("S1 c w0 L2 c L4 c w1", [0, 4], [0, 4]),
    ],
)
def test_loads_and_stores_retire_in_separate_orders(program, expected, in_one_order):
    """Pitfall 7a."""
    assert counts(program) == expected
    assert counts(program, single_queue=True) == in_one_order


def test_a_wait_records_the_copies_that_it_leaves_in_flight():
    (wait,) = waits_of("L1 c L2 c L4 c S4 c w3")
    lines = [int(re.search(r":(\d+):", place.data)[1]) for place in wait.attributes["ttg.in_flight"]]
    assert wait.num_inst == 6
    assert [line - min(lines) for line in sorted(lines)] == [0, 2, 4]


def test_many_branches_do_not_multiply():
    assert counts("L1 c " + "if( L2 | L1 ) " * 60 + "c w1") == [60]


def random_program(rng, depth=2):
    words = []
    for _ in range(rng.randint(1, 4) if depth < 2 else 6):
        if depth and rng.random() < 0.25:
            keyword = rng.choice(["if", "for", "for2", "while"])
            second = f"| {random_program(rng, 0)}" if keyword in ("if", "while") else ""
            words.append(f"{keyword}( {random_program(rng, depth - 1)} {second} )")
        else:
            words.append(rng.choice(["L1 c", "L2 c", "L4", "S1 c", "S2", "M2 c", "c", "w0", "w1", "w2"]))
    return " ".join(words)


def random_path(rng, steps):
    """The words that one run passes, each with the identity of its place in the program."""
    for index, step in enumerate(steps):
        if not isinstance(step, tuple):
            yield step, (id(steps), index)
            continue
        keyword, first, second = step
        trips = int(keyword[3:]) if keyword[3:].isdigit() else rng.randrange(4)
        runs = {"if": [rng.choice([first, second])], "while": [first, *[second, first] * trips]}
        for body in runs.get(keyword, [first] * trips):
            yield from random_path(rng, body)


def places_of_waits(steps):
    for index, step in enumerate(steps):
        if isinstance(step, tuple):
            yield from places_of_waits(step[1])
            yield from places_of_waits(step[2])
        elif step[0] == "w":
            yield id(steps), index


@pytest.mark.parametrize("seed", range(40))
def test_random_programs_await_what_they_should(seed):
    """Against a model of the counter in which each queue keeps as much in flight as it may."""
    rng = random.Random(seed)
    program = random_program(rng) + " w1"
    steps = read(iter(program.split()))[0]
    count_at = dict(zip(places_of_waits(steps), counts(program), strict=True))
    for _ in range(50):
        group, queues = 0, {"L": [], "S": []}
        for word, place in random_path(rng, steps):
            if word == "c":
                group += 1
            elif word[0] == "w":
                newest_awaited = group - int(word[1]) - (word != "w0")
                for queue in queues.values():
                    del queue[: max(len(queue) - count_at[place], 0)]
                    assert all(each > newest_awaited for each in queue), program
            elif word[0] != "M" or rng.random() < 0.5:
                queues["L" if word[0] == "L" else "S"] += [group] * int(word[1])
