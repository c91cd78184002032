"""Hashes of 64 bits, for host code."""

from amdgl.simulator.native.functions import native
from amdgl.simulator.native.records import Array

_ODD = 0x5851F42D4C957F2D


def mixed(number: int) -> int:
    number = (number ^ number >> 31 & 0x1FFFFFFFF) * _ODD
    return (number ^ number >> 29 & 0x7FFFFFFFF) * _ODD


@native
def digest_words(digest: int, words: Array[int], size: int) -> int:
    total = 0
    for index in range(size // 8):
        total += mixed(words[index] + index * _ODD)
    return mixed(digest) + total
