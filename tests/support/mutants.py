"""Damages corpus IR at random. Each mutant must compile, or be refused for a fault of the input's own.

`python tests/support/mutants.py FIRST COUNT` tries that many seeds; with only `SEED`, it prints one mutant.
"""

import random
import re
import signal
import sys
from collections import Counter
from functools import cache

from archs import TESTED
from cases import CORPUS

import amdgl
from amdgl.diagnostics import InternalError
from amdgl.dialects import parse, print_module, registry

TOKEN = r'"[^"\n]*"|[%#!@^]?[\w.]+|\S'
NUMBER = r"(?<![\w%#.])-?\d+(?![\w.])|(?<=[<x])\d+(?=x)"
TYPE = r"(?:(?<=x)|\b)(?:i\d+|b?f\d+|f8E\w+)\b"
LAYOUT = r"#[a-z]\w*(?![\w.])"
LIST = r"(?<=\[)[-\d, ]+(?=\])"
VALUE = r"%\w+(?:#\d+)?"
OP = r"(?<![#!\w\"])(?:tt|ttg|amdg|arith|math|scf|cf)\.\w+"

NUMBERS = (-(2**31), -1, 0, 1, 1, 2, 3, 4, 7, 8, 16, 32, 64, 100, 256, 2**16, 2**31 - 1, 2**32, 2**64)
TYPES = (
    *("i1", "i4", "i8", "i16", "i24", "i32", "i64", "i128", "index", "!tt.ptr<f32>"),
    *("f8E5M2", "f8E4M3FN", "f8E4M3FNUZ", "f16", "bf16", "f32", "f64"),
)
LLVM_FAILURES = ("LLVM failed", "the LLVM IR is not valid", "code generation failed", "the linker")
"""How a message starts if LLVM was given something that amdgl should have refused."""
MOST_CPU_SECONDS = 30


def another_of_its_kind(rng, old, peers):
    return rng.choice(peers)


def another_number(rng, old, peers):
    return str(rng.choice((int(old) * 2, int(old) // 2, rng.choice(NUMBERS), rng.choice(NUMBERS))))


def another_list(rng, old, peers):
    entries = old.split(", ")
    return rng.choice(
        [", ".join(rng.sample(entries, len(entries))), ", ".join(entries[1:]), rng.choice(peers)]
    )


def another_op(rng, old, peers):
    return rng.choice(sorted(name for name in registry.OPS if name.split(".")[0] == old.split(".")[0]))


MUTATIONS = (
    (TOKEN, another_of_its_kind),
    (TOKEN, lambda rng, old, peers: ""),
    (NUMBER, another_number),
    (NUMBER, another_number),
    (TYPE, lambda rng, old, peers: rng.choice(TYPES)),
    (TYPE, lambda rng, old, peers: rng.choice(TYPES)),
    (LAYOUT, another_of_its_kind),
    (
        r"#ttg\.\w+<.*>$",
        lambda rng, old, peers: rng.choice(re.findall(r"(?m)^#\w+ = (.*)", _any_text(rng)) or peers),
    ),
    (LIST, another_list),
    (VALUE, another_of_its_kind),
    (OP, another_op),
    (r" \{\w.*?\}(?= )", lambda rng, old, peers: rng.choice(("", *peers))),
    (r"gfx\d+", lambda rng, old, peers: rng.choice(sorted(TESTED))),
    (r".*\n", lambda rng, old, peers: ""),
    (r".*\n", lambda rng, old, peers: rng.choice(peers) + old),
)
"""What to look for, and what to put in its place."""


@cache
def _sources():
    """The files and their weights: small ones are quick to compile, so they are drawn far more often."""
    paths = sorted(CORPUS.glob("*/*.tt*ir"))
    return paths, [path.stat().st_size ** -3 for path in paths]


@cache
def _text(path):
    return print_module(parse(path.read_text()), locations=False)


def _any_text(rng):
    return _text(rng.choices(*_sources())[0])


def _mutate(rng, text):
    """Change one match, or every match that is spelled like it, which more often keeps the IR valid."""
    pattern, replacement = rng.choice(MUTATIONS)
    if not (matches := list(re.finditer(pattern, text, re.MULTILINE))):
        return text
    chosen = rng.choice(matches)
    new = replacement(rng, chosen[0], [match[0] for match in matches])
    if pattern != VALUE and rng.random() < 0.5:
        return re.sub(pattern, lambda match: new if match[0] == chosen[0] else match[0], text, flags=re.M)
    return text[: chosen.start()] + new + text[chosen.end() :]


def mutant(seed):
    rng = random.Random(seed)
    text = original = _any_text(rng)
    while text == original or rng.random() < 0.2:
        text = _mutate(rng, text)
    return text


def outcome(seed):
    """'compiled' or 'refused'. Any other end is a fault, and raises."""
    text = mutant(seed)
    arch = None if "ttg.target" in text else sorted(TESTED)[seed % len(TESTED)]
    try:
        amdgl.compile(text + "\n", arch)
    except amdgl.CompileError as error:
        if isinstance(error, InternalError) or error.message.startswith(LLVM_FAILURES):
            raise
        return "refused"
    return "compiled"


def sweep(seeds):
    outcomes = Counter()
    for seed in seeds:
        try:
            outcomes[outcome(seed)] += 1
        except amdgl.CompileError as fault:
            outcomes["failed"] += 1
            print(f"seed {seed}: {fault}", flush=True)
    return outcomes


def with_deadlines(seeds):
    """Makes an endless compilation a failure of its seed."""

    def give_up(*_):
        raise RuntimeError(f"still compiling after {MOST_CPU_SECONDS} seconds")

    signal.signal(signal.SIGVTALRM, give_up)
    for seed in seeds:
        signal.setitimer(signal.ITIMER_VIRTUAL, MOST_CPU_SECONDS)
        yield seed


if __name__ == "__main__":
    first, *count = map(int, sys.argv[1:])
    print(sweep(with_deadlines(range(first, first + count[0]))) if count else mutant(first))
