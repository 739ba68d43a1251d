"""Data for the frb and nbody apps, and plain references that they are checked against."""

import functools
import itertools
import json
import math
import os
import random
import struct
from pathlib import Path

from harness.programs import ROOT, lull, settings_flags

REAL_DATA = Path(os.environ.get("LULL_REAL_DATA", ROOT.parent / "shared/data"))
RECORDING, CLUSTER = REAL_DATA / "FRB180417_beam28.fil", REAL_DATA / "nbabel_input1k"
NO_REAL_DATA = f"the real data is not in {REAL_DATA}: see docs/science.md"

HEADER = {"nbits": 8, "nchans": 16, "tsamp": 0.001, "fch1": 1500.0, "foff": -16.0}


def check_on_cpu(bundle, **values):
    """Launches may take any time, since the machine may be busy."""
    flags = ["--check", "--cpu", "--json", "--max-launch-ms=60000", *settings_flags(values)]
    checks = json.loads(lull("test", bundle, *flags, status=None).stdout)["checks"]
    assert [check for check in checks if check["status"] != "passed"] == [checks[-1]]
    assert (checks[-1]["check"], checks[-1]["status"]) == ("devices", "skipped")


def pack_string(text):
    return struct.pack("<i", len(text)) + text.encode()


def pack_key(key, value):
    if isinstance(value, str):
        return pack_string(key) + pack_string(value)
    form = "<b" if key == "signed" else "<i" if isinstance(value, int) else "<d"
    return pack_string(key) + struct.pack(form, value)


def pack_header(header, extra=b""):
    keys = b"".join(pack_key(key, value) for key, value in header.items() if value is not None)
    return pack_string("HEADER_START") + keys + extra + pack_string("HEADER_END")


def pack_filterbank(header, spectra):
    nbits, values = header["nbits"], [value for spectrum in spectra for value in spectrum]
    if nbits < 8:
        groups = zip(*[iter(values)] * (8 // nbits))
        values = [sum(value << i * nbits for i, value in enumerate(group)) for group in groups]
    form = {16: "H", 32: "f"}.get(nbits, "b" if header.get("signed", 0) > 0 else "B")
    return pack_header(header) + struct.pack(f"<{len(values)}{form}", *values)


def shifts(header, dm):
    channels = [header["fch1"] + c * header["foff"] for c in range(header["nchans"])]
    top, tsamp = max(channels), header["tsamp"]
    return [math.floor(4148.808 * dm * (f**-2 - top**-2) / tsamp + 0.5) for f in channels]


def noisy_spectra(header, samples, dm, sample, width):
    """Noise over the whole range of the samples' type, a burst, and two dead channels."""
    chance, nbits = random.Random(samples), header["nbits"]
    least = -128 if header.get("signed", 0) > 0 else 0
    most = least + 2 ** min(nbits, 20) - 1
    spectra = [
        [chance.randint(least, most) for _ in range(header["nchans"])] for _ in range(samples)
    ]
    for (channel, shift), i in itertools.product(enumerate(shifts(header, dm)), range(width)):
        spectra[sample + shift + i][channel] = most
    for spectrum in spectra:
        if nbits == 32:
            spectrum[:] = [value / 1024 - 300 for value in spectrum]
        spectrum[0] = spectrum[5] = 0
    return spectra


def frb(header, spectra, dms):
    best = {"snr": -math.inf}
    for dm in dms:
        delays = shifts(header, dm)
        times = range(len(spectra) - max(delays))
        s = [sum(spectra[t + shift][c] for c, shift in enumerate(delays)) for t in times]
        if len(set(s)) < 2:
            continue
        mean = math.fsum(s) / len(s)
        sd = math.sqrt(math.fsum((value - mean) ** 2 for value in s) / len(s))
        for w in 1, 2, 4, 8, 16, 32:
            for t in range(len(s) - w + 1):
                snr = (sum(s[t:t + w]) - w * mean) / (sd * math.sqrt(w))
                if snr > best["snr"]:
                    best = {"dm": dm, "sample": t, "width": w, "snr": snr}
    return best


# Changes to HEADER; the number of samples; a burst's DM, sample and width; the DMs to try.
BURSTS = {
    "1 bit": ({"nbits": 1}, 300, (60, 100, 8), range(0, 101, 20)),
    "2 bits, rising": ({"nbits": 2, "fch1": 1260.0, "foff": 16.0}, 301, (60, 0, 4), [40, 60, 80]),
    "4 bits": ({"nbits": 4, "nchans": 18}, 302, (60, 63, 2), range(0, 101, 20)),
    "signed": ({"signed": 1, "nchans": 37, "foff": -5.0}, 303, (60, 120, 1), range(0, 101, 20)),
    "unsigned": ({"signed": -1}, 304, (60, 120, 16), range(0, 101, 20)),
    "16 bits": ({"nbits": 16, "source_name": "odd"}, 900, (60, 63, 32), range(0, 101, 20)),
    "floats": ({"nbits": 32, "fch1": 1260.0, "foff": 16.0}, 305, (60, 9, 4), range(0, 101, 20)),
    "last sample": ({"nchans": 64, "foff": -4.0}, 306, (0, 305, 1), [0]),
    "across windows": ({"nchans": 8}, 17000, (60, 16383, 32), [0, 60]),
    "second window": ({"nchans": 8}, 17001, (60, 16500, 16), [60]),
    "two bands": ({"nbits": 2, "nchans": 4100, "foff": -0.0625}, 40, (20, 9, 2), [20]),
    "second group": ({"tsamp": 0.0005}, 260, (140, 5, 2), range(0, 151)),
    "DMs beyond the end": ({}, 120, (40, 20, 4), range(0, 3000, 10)),
}


@functools.cache
def burst_case(name):
    """A file's content, the parameters to search it with, and the reference's result."""
    changes, samples, burst, dms = BURSTS[name]
    keys = list({**HEADER, **changes}.items())
    random.Random(name).shuffle(keys)
    header = dict(keys)
    spectra = noisy_spectra(header, samples, *burst)
    step = dms[1] - dms[0] if len(dms) > 1 else 1
    values = {"dm_min": dms[0], "dm_max": dms[-1], "dm_step": step}
    expected = frb(header, spectra, dms)
    assert abs(expected["dm"] - burst[0]) <= 2 and abs(expected["sample"] - burst[1]) <= 2
    return pack_filterbank(header, spectra), values, expected


BODY = struct.Struct("<q7d")


def pack_bodies(bodies):
    return b"".join(BODY.pack(*body) for body in bodies)


def unpack_bodies(content):
    return list(BODY.iter_unpack(content))


def cluster(count):
    """Of unequal masses, which come to about 1."""
    chance = random.Random(count)
    return [
        (i, chance.uniform(0, 2 / count), *(chance.gauss(0, s) for s in (1, 1, 1, 0.3, 0.3, 0.3)))
        for i in range(count)
    ]


def energy(bodies, softening):
    kinetic = math.fsum(body[1] * math.hypot(*body[5:]) ** 2 / 2 for body in bodies)
    return kinetic - math.fsum(
        a[1] * b[1] / math.hypot(math.dist(a[2:5], b[2:5]), softening)
        for a, b in itertools.combinations(bodies, 2)
    )


def pull_on(body, bodies, softening):
    x = y = z = 0
    for other in bodies:
        if other is not body:
            dx, dy, dz = other[2] - body[2], other[3] - body[3], other[4] - body[4]
            strength = other[1] / math.hypot(dx, dy, dz, softening) ** 3
            x, y, z = x + dx * strength, y + dy * strength, z + dz * strength
    return x, y, z


def leapfrog(bodies, steps, dt, softening):
    def moved(values, rates, span):
        return [value + rate * span for value, rate in zip(values, rates)]

    def kicked(now):
        return [(*b[:5], *moved(b[5:], pull_on(b, now, softening), dt / 2)) for b in now]

    for _ in range(steps):
        bodies = kicked([(*b[:2], *moved(b[2:5], b[5:], dt), *b[5:]) for b in kicked(bodies)])
    return bodies
