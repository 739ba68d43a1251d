"""The files that an input takes, a unit for each file, and outputs as .npy."""

import csv
import io
import struct

import pytest

from harness import npy
from harness.host import Host, sha256
from harness.programs import lull

ROWS = [(-1, 0.5, 1.25, -2.0), (7, 1e-3, 0.0, 3e4)]
STARS = b"".join(struct.pack("<i4xd2f", *row) for row in ROWS)
PACKED = b"".join(struct.pack("<id2f", *row) for row in ROWS)
DESCR = [("id", "<i4"), ("mass", "<f8"), ("at", "<f4", (2,))]
PADDED_DESCR = [DESCR[0], ("", "|V4"), *DESCR[1:]]
PLAIN = "-1 0.5 1.25 -2\n7 1e-3 0 3e4\n"
FIELD = struct.pack("<6f", *range(6))


@pytest.fixture
def census(bundles, tmp_path):
    def run(stars=STARS, field=FIELD, name="stars", **options):
        (tmp_path / name).write_bytes(stars.encode() if isinstance(stars, str) else stars)
        (tmp_path / "field").write_bytes(field)
        flags = [f"--set=stars={name}", "--set=field=field", "--set=rows=2", "--out=out"]
        return lull("test", bundles("census"), "--cpu", *flags, cwd=tmp_path, **options)

    return run


@pytest.mark.parametrize(
    "content",
    [
        STARS,
        PLAIN,
        "  -1\t0.5   1.25 -2 \r\n\r\n7 1.0D-3 1e-60 3e4 # heavy",
        "\ufeffid,mass,at[0],at[1]\r\n-1,0.5,1.25,-2\r\n7, 1e-3 ,0,3e4\r\n,,,\r\n",
        '"","Mass","ID","at[1]","at[0]","note"\n0,0.5,-1,-2,1.25,"a, b"\n1,1e-3,7,3e4,0,\n',
        "# made by hand\n# mass id at[0] at[1]\n0.5 -1.000e+00 1.25 -2\n1e-3 7.000e+00 0 3e4\n",
        "sep=;\n% stars\nid;m;x;y\r-1;0.5;1.25;-2;\r7;1e-3;0;3e4;\r",
        PLAIN.encode("utf-16"),
        "id\t\tmass\tat[0]\tat[1] # a b\n-1\t0.5\t\t1.25\t-2\n7\t1e-3\t0\t3e4\n",
        "\tid\tmass\tat[0]\tat[1]\n" + PLAIN,
        "\tid\tmass\tat[0]\tat[1]\n0\t-1\t0.5\t1.25\t-2\n1\t7\t1e-3\t0\t3e4\n",
        "Stars of 2024\n\nId;Mass;at[0];at[1];note\n-1;0,5;1,250;-2;#1\n7;0,001;0;30.000;\n",
        '-1\t0,5\t1,25\t-2\n7\t1e-3\t0\t3e4\n',
        'id,mass,at[0],at[1],note\n-1,0.5,1.25,-2,"a\nb"\n7,1e-3,0,"30,000","# ""c"""\n',
        npy.pack(DESCR, (2,), PACKED),
        npy.pack(PADDED_DESCR, (2,), STARS, version=2),
        npy.pack(
            [DESCR[1], DESCR[0], DESCR[2]],
            (2,),
            b"".join(struct.pack("<di2f", mass, number, *at) for number, mass, *at in ROWS),
        ),
    ],
)
def test_records_are_read_as_people_save_them(census, tmp_path, content):
    assert "mass = 0.501\n" in census(content).stdout
    assert (tmp_path / "out/same_stars").read_bytes() == STARS


@pytest.mark.parametrize(
    "content, message",
    [
        (PLAIN + "8 1 2\n", "line 3: it has 3 values, but must have 4; the fields are id, mass"),
        ("1.5 1 1 1\r\n", 'line 1, column 1: id is "1.5", but must be a whole number that fits'),
        ("1,,1,1\n", 'line 1, column 2: mass is "", but must be a finite number'),
        ("nan nan nan nan\n" + PLAIN, 'line 1, column 1: id is "nan"'),
        (PLAIN + "#N/A 1 1 1\n", 'line 3, column 1: id is "#N/A"'),
        ("1;1,234;1;1\n", 'column 2: mass is "1,234", which is 1234 with a decimal point, but'),
        ("1,5 2,5 3,5\n", 'line 1, column 2: mass is "5 2"'),
        ("id,mas,at[0],at[1],note\n1,1,1,1,a\n", 'one column called mass (is that "mas"?)'),
        ("1 1 1e39 1\n", 'at[0] is "1e39"'),
        ("mass id x y\n" + PLAIN, "line 1: as the header, it must have one column called at[0]"),
        ("id mass at[0] at[1]\n", "the table has no rows"),
        (npy.pack(DESCR[:2], (0,), b""), "it has no field at"),
        (npy.pack([("id", "<i8"), *DESCR[1:]], (0,), b""), "field id: it holds int64, but must"),
        (npy.pack("<f8", (0, 4), b""), "for the field id"),
    ],
)
def test_records_that_do_not_fit_are_refused_with_the_cause(census, content, message):
    assert message in census(content, status=1).stderr


def test_a_name_settles_what_a_file_is(census, tmp_path):
    assert "ends in .bin is taken as raw" in census(b"raw bytes, 24 in number\n", status=1).stderr
    census(b"raw bytes, 24 in number\n", name="stars.bin")
    assert (tmp_path / "out/same_stars").read_bytes()[:4] == b"raw "
    assert "unpack it" in census(bytes(24), name="stars.npz", status=1).stderr


@pytest.mark.parametrize("shape", [(2, 3), (6,)])
def test_an_array_is_read_from_npy(census, tmp_path, shape):
    census(field=npy.pack("<f4", shape, FIELD))
    assert (tmp_path / "out/same_field").read_bytes() == FIELD


@pytest.mark.parametrize(
    "content, message",
    [
        (npy.pack("<f8", (3,), FIELD), "it holds float64, but must hold float32"),
        (npy.pack(">f4", (2, 3), FIELD), "it is not little-endian"),
        (npy.pack("<f4", (2, 3), FIELD, fortran_order=True), "it is in Fortran's order"),
        (npy.pack("<f4", (3, 2), FIELD), "has the shape (3, 2), but these values need (2, 3)"),
        (npy.pack("<f4", (2, 3), FIELD[:-8]), "its .npy header promises"),
        (npy.pack("<f4", (2**62, 2**62), FIELD), "its shape is damaged"),
        (npy.pack("<f4", (1,) * 32 + (6,), FIELD), "has 33 dimensions; the limit is 32"),
        (npy.pack("|O", (3,), FIELD), 'it holds "|O"'),
        (npy.pack("<f4", (6,), FIELD)[:30], "its .npy header is cut short"),
        (b"0.0 1.0 2.0\n3.0 4.0 5.0\n", 'only an input with "fields" takes a table'),
    ],
)
def test_an_array_that_does_not_fit_is_refused_with_the_cause(census, content, message):
    assert message in census(field=content, status=1).stderr


def test_each_file_makes_a_unit_that_its_result_names(project, bundles, tmp_path):
    names = ["sky/a.txt", "sky/b.npy", '=odd, "name".csv']
    (tmp_path / "sky").mkdir()
    (tmp_path / "sky/.hidden").write_text("not a table\n")
    (tmp_path / names[0]).write_text("1 2 0 0\n")
    (tmp_path / names[1]).write_bytes(npy.pack(DESCR, (2,), PACKED))
    (tmp_path / names[2]).write_text("1,4,0,0\n")
    field = struct.pack("<2048f", *range(2048))
    (tmp_path / "field").write_bytes(field)
    (tmp_path / "short").write_bytes(bytes(23))
    project.publish(bundles("census"))

    def submit(*files, **options):
        flags = ["--set=field=field", "--set=rows=4", "--quorum=1", "--each", "stars"]
        return project.submit("census", *flags, *files, cwd=tmp_path, **options)

    refused = submit(names[0], "short", names[2], status=1).stderr
    assert "short: the file for stars has 23 bytes" in refused and "Nothing was sub" in refused
    assert "the files must follow it" in submit(status=2).stderr
    refused = project.submit("census", tmp_path / "sky", status=2).stderr
    assert "files go after --each" in refused

    submit("sky", names[2])
    project.add_agent()
    rows = project.results()
    assert [row["inputs"]["stars"]["name"] for row in rows] == names
    assert rows[1]["inputs"]["stars"]["sha256"] == sha256(STARS)
    table = list(csv.reader(io.StringIO(project.lull("results", "batch").stdout)))
    assert table == [
        ["unit", "rows", "stars.name", "mass"],
        ["1", "4", names[0], "2"],
        ["2", "4", names[1], "0.501"],
        ["3", "4", "./" + names[2], "4"],
    ]
    files = "/batches/batch/units/2/files/"
    npy.check_served_as_npy(project, files + "same_stars", PADDED_DESCR, (2,), STARS)
    npy.check_served_as_npy(project, files + "same_field", "<f4", (4, 512), field)
    project.lull("results", "batch", "--out", tmp_path / "out", "--npy")
    saved = {path.name: npy.unpack(path.read_bytes()) for path in (tmp_path / "out/2").iterdir()}
    assert saved == {
        "same_stars.npy": (PADDED_DESCR, (2,), STARS),
        "same_field.npy": ("<f4", (4, 512), field),
    }


def test_thousands_of_files_are_taken_and_hosts_never_see_their_names(project, bundles, tmp_path):
    names = [f"secret{i}" for i in range(1500)]
    for name in names:
        (tmp_path / name).write_bytes(b"")
    project.publish(bundles("census"))
    project.submit("census", "--set=field=secret0", "--each", "stars", *names, cwd=tmp_path)
    assert project.batch()["units"]["total"] == len(names)
    lease = Host(project).lease()
    assert lease["inputs"]["stars"] == {"size": 0, "sha256": sha256(b"")}
    assert "secret" not in str(lease)
