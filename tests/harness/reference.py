"""Plain references that the apps are checked against."""

import random
import struct


def collatz_delay(n):
    steps = 0
    while n != 1:
        n = 3 * n + 1 if n % 2 else n // 2
        steps += 1
    return steps


def collatz(start, count):
    delays = [collatz_delay(n) for n in range(start, start + count)]
    return {"best": start + delays.index(max(delays)), "delay": max(delays), "total": sum(delays)}


def as_integers(fields):
    """Integers beyond 2^53 come as strings."""
    return {name: int(value) for name, value in fields.items()}


COLLATZ_RANGES = [
    (1, 1),
    (1, 9000),  # no jump is possible this near 1
    (2**20 - 300, 600),  # where the table of delays ends
    (9780657600, 100),  # two starts tie
    (12327829500, 10),  # a path passes 2^64
    (989345275000, 17001),  # more than one block
    (2**56 - 200, 400),  # where 128 bits take over
    (1980976057694848440, 16),  # a path passes 2^125
    (2**64 - 500, 500),
]


def sampled_collatz_ranges(seed, how_many):
    chance = random.Random(seed)
    return [
        (chance.randrange(1, 2 ** chance.randrange(20, 64)), chance.randrange(1, 3000))
        for _ in range(how_many)
    ]


def pack_floats(values):
    return struct.pack(f"<{len(values)}f", *values)


def unpack_floats(content):
    return list(struct.unpack(f"<{len(content) // 4}f", content))


def plate(size, seed=1):
    chance = random.Random(seed)
    return pack_floats([chance.random() for _ in range(size * size)])


def heat(start, size, steps):
    now = unpack_floats(start)

    def at(x, y):
        return now[min(max(y, 0), size - 1) * size + min(max(x, 0), size - 1)]

    for _ in range(steps):
        now = [
            (at(x, y) + at(x - 1, y) + at(x + 1, y) + at(x, y - 1) + at(x, y + 1)) / 5
            for y in range(size)
            for x in range(size)
        ]
    return now


TOUR_RESULT = {
    "sum": 5000050000,
    "passes": 16,
    "narrow": -5,
    "scaled": 0.2,
    "tables": {"prime": ord("5"), "squares": [225, 9]},
    "variables": [11, 21, 33, 41],
}
TOUR_MARKS = struct.pack("<8Q", *[7 if i in (1, 2, 6) else 0x0102030405060708 for i in range(8)])
