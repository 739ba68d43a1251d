"""The shipped search for radio bursts, against a plain reference and a real recording."""

import json
import math
import struct

import pytest

from harness import science
from harness.programs import lull, settings_flags
from harness.science import HEADER, pack_filterbank, pack_header, pack_key, pack_string


@pytest.fixture
def search(bundles, tmp_path):
    def run(content, status=0, **values):
        (path := tmp_path / "beam.fil").write_bytes(content)
        flags = settings_flags({"data": path, **values})
        done = lull("test", bundles("frb"), "--cpu", "--json", *flags, status=status)
        return done.stderr if status else json.loads(done.stdout)["result"]

    return run


@pytest.mark.parametrize("name", science.BURSTS)
def test_frb_finds_what_a_plain_reference_does(search, name):
    content, values, expected = science.burst_case(name)
    assert search(content, **values) == pytest.approx(expected, rel=1e-10)


@pytest.mark.skipif(not science.RECORDING.exists(), reason=science.NO_REAL_DATA)
def test_frb_finds_frb_180417(search):
    found = search(science.RECORDING.read_bytes())
    assert found == {"dm": 474, "sample": 1602, "width": 2, "snr": pytest.approx(16.0114, abs=1e-4)}


def test_every_key_of_the_format_is_read_past(search):
    content, values, expected = science.burst_case("1 bit")
    whole = "telescope_id machine_id data_type barycentric pulsarcentric nifs nbeams ibeam nsamples"
    real = "tstart src_raj src_dej az_start za_start refdm period"
    keys = {**dict.fromkeys(whole.split(), 1), **dict.fromkeys(real.split(), 0.5), "signed": 0}
    keys.update(source_name="HEADER_END", rawdatafile="x" * 4096, nbits=1, nsamples=300)
    spectra = content.partition(b"HEADER_END")[2]
    assert search(pack_header({**HEADER, **keys}) + spectra, **values) == pytest.approx(expected)


def test_ties_go_to_the_lowest_dm_and_the_earliest_sample(search):
    header = {**HEADER, "nchans": 1, "foff": 0.0}
    content = pack_filterbank(header, [[9 * (t in (200, 16390))] for t in range(17000)])
    found = search(content, dm_min=3, dm_max=140)
    assert (found["dm"], found["sample"], found["width"]) == (3, 200, 1)


def test_dm_max_is_tried_though_its_steps_are_not_exact(search):
    header = {**HEADER, "tsamp": 1e-6}
    content = pack_filterbank(header, science.noisy_spectra(header, 900, 0.3, 50, 4))
    assert search(content, dm_max=0.3, dm_step=0.1)["dm"] == pytest.approx(0.3)


def test_a_large_offset_costs_no_digits(search):
    header = {**HEADER, "nbits": 32}
    noise = science.noisy_spectra(HEADER, 400, 0, 50, 4)
    raised = [[value + 16_000_000 for value in spectrum] for spectrum in noise]
    expected = science.frb(header, noise, [0])
    assert search(pack_filterbank(header, raised), dm_max=0) == pytest.approx(expected, rel=1e-10)


SPECTRA = bytes(range(256)) * 8


def changed(extra=b"", **changes):
    return pack_header({**HEADER, **changes}, extra) + SPECTRA


DAMAGE = [
    (b"", "does not begin with HEADER_START"),
    (b"time,flux\n0,1\n" * 9, "does not begin with HEADER_START"),
    (changed()[:30], "ends inside its header"),
    (pack_header(HEADER)[:-1], "ends inside its header"),
    (changed(struct.pack("<i", -1)), "a string's length"),
    (changed(source_name="x" * 4097), "a string's length"),
    (changed(nbit=8), "an unknown key"),
    (changed(pack_string("nbits 4nchans")), "an unknown key"),
    (changed(pack_key("ibeam", 1) * 252), "more than 256 keys"),
    (changed(pack_key("nbits", 4)), "two different values"),
    (changed(nbits=None), "nbits is missing"),
    (changed(nbits=12), "nbits is missing, or is not"),
    (changed(nbits=64), "nbits is missing, or is not"),
    (changed(nchans=0), "nchans is missing"),
    (changed(nchans=-16), "nchans is missing, or is not"),
    (changed(nifs=2), "nifs is not 1"),
    (changed(tsamp=math.nan), "tsamp is missing"),
    (changed(fch1=None), "fch1 is missing"),
    (changed(foff=None), "foff is missing"),
    (changed(foff=-100.0), "puts a channel outside"),
    (changed(nbits=1, nchans=12), "not whole bytes"),
    (pack_header(HEADER), "no spectra"),
    (changed()[:-1], "ends inside a spectrum"),
    (changed(nsamples=129), "fewer spectra than its nsamples"),
    (changed(nbits=32)[:-4] + struct.pack("<f", math.inf), "infinite or not a number"),
    (pack_header(HEADER) + bytes([7]) * 1600, "no signal"),
    (changed(tsamp=1e-9), "too short"),
]


@pytest.mark.parametrize("content, message", DAMAGE, ids=[message for _, message in DAMAGE])
def test_a_damaged_file_fails_its_unit_and_says_how(search, content, message):
    assert message in search(content, status=1, dm_min=1, dm_max=2)


def test_frb_refuses_dms_out_of_order_or_too_many(search):
    assert "requires dm_min <= dm_max" in search(changed(), status=1, dm_min=2, dm_max=1)
    assert "dm_step <= 1000000" in search(changed(), status=1, dm_step=1e-4)


def test_frb_gives_the_same_bits_however_the_work_is_cut(bundles, tmp_path):
    content, values, _ = science.burst_case("across windows")
    (tmp_path / "beam.fil").write_bytes(content)
    science.check_on_cpu(bundles("frb"), data=tmp_path / "beam.fil", **values)
