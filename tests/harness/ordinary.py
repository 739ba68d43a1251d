"""What tests/apps/ordinary must give, worked out from CUDA's definitions."""

import math
import operator
import struct
from fractions import Fraction
from functools import reduce
from statistics import NormalDist

WORD, WIDE = 2**32 - 1, 2**64 - 1
SAMPLES = [0.1, -0.7, 0.5, 1.5, 2.5, -2.5, 3, 1e-3, 77.25, -123.4, 16777215, 3e10, -3e10, 1e20]
SAMPLES += [0.9, -1]
NEAREST, TO_ZERO, UP, DOWN = round, math.trunc, math.ceil, math.floor


def mixed(n, which):
    return (n + 1) * (2654435761, 2246822519)[which] & WORD


def signed(number, bits=32):
    return (number + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def thread_row(block, me):
    mine = [mixed(block * 80 + thread, 0) for thread in range(80)]
    first, lane = me - me % 32, me % 32
    warp = range(first, min(first + 32, 80))
    alike = [thread for thread in warp if thread % 2 == me % 2]
    are_equal = len({thread // 48 for thread in warp}) == 1

    def ballot(threads, holds):
        return sum(1 << thread % 32 for thread in threads if holds(thread))

    return [
        sum(bool(value & 64) for value in mine),
        mine[(me + 33) % 80],
        ~mine[79 - me],
        1,
        1,
        ~mine[me ^ 5],
        mine[me - me % 8 + (lane + 11) % 8],
        mine[me - 3 if lane >= 3 else me],
        mine[me + 5 if me % 16 < 11 else me],
        mine[me ^ 9 if me & 8 else me],  # a later group of lanes cannot be read
        mine[me ^ 1],
        first + 7,
        mine[first + 3] if me % 2 else ballot(alike, lambda thread: mine[thread] & 16),
        ballot(warp, lambda thread: mine[thread] & 4),
        (40 not in warp) + 2 * (70 in warp) + 4 * are_equal,
        ballot(warp, lambda thread: mine[thread] >> 30 == mine[me] >> 30),
        ballot(warp, lambda thread: are_equal),
        are_equal,
        sum(mine[thread] for thread in alike),
        min(signed(mine[thread]) for thread in warp),
        max(mine[thread] for thread in warp),
        first + (warp[-1] << 8),
        reduce(operator.xor, (mine[thread] for thread in warp)),
        1,
    ]


def group_row(me):
    first, rank = me - me % 8, me % 8
    votes = sum(1 << i for i in range(8) if mixed(first + i, 0) & 8)
    return [
        mixed(63 - me, 0),
        800 + me // 8 * 10 + rank,
        mixed(me + 3 if rank < 5 else me, 0) ^ (me - 1 if rank else me),
        mixed(first + 2, 0) ^ me ^ 4,
        votes + 256 * (first == 16) + 512 * (first < 16),
        1004 * me,
        bits_of(me, "f"),
        bits_of(math.pi, "f") + min(me, 5),
    ]


def tally():
    mine = [mixed(me, 1) for me in range(200)]
    return {
        "added": 19900,
        "taken": -600,
        "least": min(map(signed, mine)),
        "most": max(mine),
        "anded": 0xFFF00000,
        "ored": 511,
        "xored": reduce(operator.xor, mine),
        "rising": 200 % 17,
        "falling": -200 % 17,
        "swapped": 1400,
        "exchanged": 19900,
        "halves": 100,
        "wide": 200 << 33,
        "quarters": 19900 / 4,
    }


def rounded(exact, to_whole=NEAREST, digits=24):
    unit = Fraction(2) ** (math.frexp(exact)[1] - digits)
    return to_whole(Fraction(exact) / unit) * unit


def bits_of(real, code):
    return int.from_bytes(struct.pack("<" + code, real), "little")


def clamped(number, least, greatest):
    return min(max(number, least), greatest)


def bits_row(me):
    a, b = mixed(me, 0), mixed(me, 1)
    wide, pair = a << 32 | b, b << 32 | a
    x, y = rounded(SAMPLES[me]), rounded(SAMPLES[(me + 1) % 16])
    z = rounded(x / 3, digits=53)
    octets = list(zip(a.to_bytes(4, "little"), b.to_bytes(4, "little")))

    def lowest(bits):
        return (bits & -bits).bit_length()

    integers = [
        bin(a).count("1") + 100 * bin(wide).count("1"),
        32 - (a >> me).bit_length() + 100 * (64 - (wide >> me).bit_length()),
        lowest(a << me & WORD) + 100 * lowest(wide << me & WIDE),
        int(f"{a:032b}"[::-1], 2),
        sum(pair.to_bytes(8, "little")[b >> 4 * i & 7] << 8 * i for i in range(4)),
        a * b >> 32,
        signed(a) * signed(b) >> 32,
        signed(a, 24) * signed(b, 24),
        a % 2**24 * (b % 2**24),
        signed(a) + signed(b) + 1 >> 1,
        a + b >> 1,
        abs(signed(a) - signed(b)) + me,
        abs(a - b) + me,
        pair << 3 * me % 32 >> 32,
        pair << min(3 * me, 32) >> 32,
        pair >> 3 * me % 32,
        pair >> min(3 * me, 32),
        sum(i * j for i, j in octets) + me,
        sum(signed(i, 8) * signed(j, 8) for i, j in octets) + 1,
        *(clamped(way(x), -(2**31), 2**31 - 1) for way in (NEAREST, TO_ZERO, UP, DOWN)),
        clamped(NEAREST(x), 0, WORD),
        clamped(DOWN(z), -(2**31), 2**31 - 1),
        bits_of(z, "d") >> 32,
    ]
    floats = [
        *[(x + y, NEAREST), (x + y, UP), (x + y, DOWN), (x - y, TO_ZERO), (x * y, NEAREST)],
        *[(x * y, UP), (x / y, NEAREST), (x / y, DOWN), (1 / x, TO_ZERO), (x * y + y, NEAREST)],
        *[(x * y + y, UP), (math.sqrt(abs(x)), NEAREST), (signed(a), NEAREST)],
        *[(signed(a), TO_ZERO), (a, UP), (wide, DOWN), (z, NEAREST), (z, UP)],
        (clamped(x, 0, 1), NEAREST),
    ]
    floats = [bits_of(rounded(*one), "f") for one in floats]
    if x + y == 0:
        floats[2] = bits_of(-0.0, "f")  # as IEEE 754 has it, when rounding down
    doubles = [(z + y, DOWN), (z * z, UP), (z * z + y, NEAREST), (1 / z, TO_ZERO), (wide, TO_ZERO)]
    return [
        *(integer & WORD for integer in integers),
        *floats,
        a >> 2,
        *(bits_of(rounded(*one, digits=53), "d") for one in doubles),
        a >> 2 << 32 | bits_of(z, "d") & WORD,
        int(f"{wide:064b}"[::-1], 2),
        (wide * wide >> 64 ^ signed(wide, 64) * signed(~wide, 64) >> 64) & WIDE,
        clamped(NEAREST(x), -(2**63), 2**63 - 1) & WIDE,
        clamped(UP(z), 0, WIDE),
    ]


def erfcinv(y):
    return -NormalDist().inv_cdf(y / 2) / math.sqrt(2)


def real_rows(me):
    p, x = (me + 0.5) / 16, 0.375 * me - 3
    turn = [math.sin(math.pi * x), math.cos(math.pi * x)]
    length = math.sqrt(x * x + p * p + 1)
    precise = turn + [math.sin(math.pi * p), math.cos(math.pi * p), p**-0.5, p ** (-1 / 3)]
    precise += [1 / math.hypot(x, p), length, NormalDist().cdf(x), NormalDist().inv_cdf(p)]
    precise += [erfcinv(1 - p), math.exp(x * x) * math.erfc(x), erfcinv(p * 1e-9)]
    quick = turn + [math.sin(x), math.cos(x), p**-0.5, math.exp(x), math.log(p), math.sin(x)]
    quick += [p**x, x / p, erfcinv(1.625 - p), 1 / length]
    return precise + [min(x, p) + max(x, 0)], quick


def read_rows(path, code, width):
    return [list(row) for row in struct.iter_unpack(f"<{width}{code}", path.read_bytes())]


def check(result, folder):
    """Holds a run's result, and its files in the folder, to the definitions."""
    assert {name: float(value) for name, value in result.items()} == tally()
    rows = read_rows(folder / "warps", "I", 24)
    assert len(rows) == 160
    for number, row in enumerate(rows):
        expected = [value & WORD for value in thread_row(*divmod(number, 80))]
        assert row == expected, f"thread {number}: {differing(row, expected)}"
    assert read_rows(folder / "groups", "I", 8) == [group_row(me) for me in range(64)]
    bits = read_rows(folder / "bits", "Q", 56)
    reals, singles = read_rows(folder / "reals", "d", 14), read_rows(folder / "singles", "f", 12)
    for me in range(16):
        precise, quick = real_rows(me)
        for problems in (
            differing(bits[me], bits_row(me)),
            differing(reals[me], precise, 1e-12, 1e-14),
            differing(singles[me], quick, 1e-5, 2e-6),
        ):
            assert not problems, f"thread {me}: {problems}"


def differing(row, expected, rtol=0, atol=0):
    assert len(row) == len(expected)
    return [
        f"[{column}] is {got}, not {wanted}"
        for column, (got, wanted) in enumerate(zip(row, expected))
        if not abs(got - wanted) <= atol + rtol * abs(wanted)
    ]
