"""What tests/apps/legacy must give."""

import struct


def cells(count=6, rounds=3, spins=2):
    factor, addend = 1, 0
    # The generator's step, applied `spins` times, by squaring.
    step, bits = (6364136223846793005, 1), spins
    while bits:
        if bits & 1:
            factor, addend = factor * step[0] % 2**64, (addend * step[0] + step[1]) % 2**64
        step, bits = (step[0] ** 2 % 2**64, (step[0] + 1) * step[1] % 2**64), bits >> 1
    values = [0] * count
    for _ in range(rounds):
        for i, value in enumerate(values):
            extra = 3 * (2, 2, 8, 8)[i % 4] + 5 + (10, 20)[i % 2] - 1 + 7
            values[i] = (value * factor + addend + extra) % 2**64
    return values


def result(count=6, rounds=3, spins=2):
    return {"sum": sum(cells(count, rounds, spins)[1:]) % 2**64, "passes": rounds if count else 0}


def output(**values):
    return b"".join(struct.pack("<Q", value) for value in cells(**values))
