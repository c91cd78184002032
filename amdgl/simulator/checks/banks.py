"""Bank conflicts: the cycles beyond one a pass. A bank gives one word a cycle, to all lanes that want it."""

from amdgl.simulator import trace
from amdgl.simulator.memory.rows import Rows
from amdgl.simulator.native.control import fill_bytes, stack
from amdgl.simulator.native.functions import native
from amdgl.simulator.native.hashing import mixed
from amdgl.simulator.native.records import U8, Array
from amdgl.simulator.state import MOST_LANES, Wave

_PATTERNS = 512
PATTERN_WORDS = 2 * _PATTERNS
_MOST_PASSES, _MOST_BANKS, _MOST_WORDS = 16, 64, 4 * MOST_LANES


@native
def _conflict_cycles(rows: Rows, banks: int, passes: Array[U8]) -> int:
    """Each bank has, in each pass, a chain of the different words that it is asked for."""
    heads, longest = stack("u16", _MOST_PASSES * _MOST_BANKS), stack("i64", _MOST_PASSES)
    words, links = stack("i64", _MOST_WORDS + 1), stack("u16", _MOST_WORDS + 1)
    fill_bytes(heads, 0, 2 * _MOST_PASSES * _MOST_BANKS)
    fill_bytes(longest, 0, 8 * _MOST_PASSES)
    count, cycles = 0, 0
    for row in range(rows.count):
        turn = passes[rows.places[row] // rows.stride % MOST_LANES]
        for word in range(rows.starts[row] // 4, rows.starts[row] // 4 + (rows.size + 3) // 4):
            head = heads + (turn * _MOST_BANKS + word % banks)
            link, earlier = head[0], 0
            while link and words[link] != word:
                link, earlier = links[link], earlier + 1
            if not link:
                count += 1
                words[count], links[count], head[0] = word, head[0], count
                cycles += earlier > longest[turn]
                longest[turn] = max(longest[turn], earlier)
    return cycles


@native
def count_conflicts(wave: Wave, rows: Rows, banks: int, passes: Array[U8], form: int) -> None:
    """`passes` has each lane's, and `form` stands for them. Patterns of addresses repeat, and are kept."""
    if rows.count < 2:
        return
    starts, places, base = rows.starts, rows.places, rows.lowest & ~3
    key = mixed(form + (rows.stride << 16))
    for row in range(rows.count):
        key += mixed(starts[row] - base + (places[row] << 24))
    entry = wave.cluster.bank_patterns + 2 * ((key >> 32) % _PATTERNS)
    if entry[0] != key:
        entry[0], entry[1] = key, _conflict_cycles(rows, banks, passes)
    wave.cluster.conflict_cycles[wave.current] += entry[1]
    if entry[1]:
        trace.note(wave, trace.CONFLICT, entry[1], 0)
