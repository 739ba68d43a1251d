"""Plain references that the apps are checked against."""

import itertools
import math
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


def philox(counter, key):
    """Philox4x32-10. The key's first word is its low half."""
    a, b, c, d = counter
    for turn in range(10):
        low, high = (key + turn * 0x9E3779B9) % 2**32, ((key >> 32) + turn * 0xBB67AE85) % 2**32
        p, q = divmod(a * 0xD2511F53, 2**32), divmod(c * 0xCD9E8D57, 2**32)
        a, b, c, d = q[0] ^ b ^ low, q[1], p[0] ^ d ^ high, p[1]
    return a, b, c, d


def ising(size, temperature, sweeps, seed):
    sites = list(itertools.product(range(size), repeat=2))
    spins = dict.fromkeys(sites, 1)
    energy = magnetisation = count = 0

    def alignment(x, y):
        around = (x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1)
        return spins[x, y] * sum(spins[i % size, j % size] for i, j in around)

    for sweep in range(sweeps):
        for colour, (x, y) in itertools.product((0, 1), sites):
            if (x + y) % 2 == colour:
                chance = philox((x // 8, y, sweep, colour), seed)[x // 2 % 4]
                if chance < math.floor(2**32 * math.exp(-2 * alignment(x, y) / temperature)):
                    spins[x, y] *= -1
        if sweep >= sweeps // 2:
            energy -= sum(alignment(x, y) for x, y in sites) // 2
            magnetisation += abs(sum(spins.values()))
            count += len(sites)
    return {"energy": energy / count, "magnetisation": magnetisation / count}


ISING_CASES = [
    dict(zip(("size", "temperature", "sweeps", "seed"), case))
    for case in [
        (4, 3.0, 200, 0),  # the magnetisation changes sign
        (6, 2.269, 51, 2**64 - 1),
        (30, 2.5, 8, 2**32),  # a row is nearly one strip
        (32, 2.0, 8, 3),  # exactly one
        (34, 5.0, 7, 4),  # one and a spin
        (64, 100.0, 1, 5),
        (16, 0.1, 4, 6),
        (130, 3.0, 4, 0x123456789ABCDEF),  # several blocks, and pieces
    ]
]


def mix(x):
    x = (x + 0x9E3779B97F4A7C15) % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def chain(seed=1, rounds=1, spins=100, blocks=2, ballast=0):
    now = [mix(mix(seed) + i) for i in range(64 * blocks)]
    before = [0] * len(now)
    key, total = mix(~seed), seed
    cargo = [mix(key + i) for i in range((ballast + 7) // 8)]
    for turn in range(rounds):
        salt = (seed % 1000 + 1) * (turn + 1)
        stirred = [x + key + salt for x in now]
        for _ in range(spins):
            stirred = [mix(x) for x in stirred]
        total += sum(stirred)
        now, before = [mix(x + y + total) for x, y in zip(before, reversed(stirred))], now
        key = mix(key + total + salt)
        if cargo:
            place = key % len(cargo)
            key = cargo[place] = mix(cargo[place] + key)
    parts = [mix(x + i) for i, x in enumerate(cargo)]
    parts += [mix(mix(mix(x + key) + before[i] + total) + i) for i, x in enumerate(now)]
    return {"sum": sum(parts) % 2**64}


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
