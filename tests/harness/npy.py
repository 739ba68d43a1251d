"""NumPy's .npy files, as its documentation describes them."""

import ast
import struct


def pack(descr, shape, content, fortran_order=False, version=1):
    header = repr({"descr": descr, "fortran_order": fortran_order, "shape": shape}).encode() + b"\n"
    length = struct.pack("<H" if version == 1 else "<I", len(header))
    return b"\x93NUMPY" + bytes([version, 0]) + length + header + content


def unpack(file):
    assert file[:8] == b"\x93NUMPY\x01\x00"
    end = 10 + struct.unpack("<H", file[8:10])[0]
    header = ast.literal_eval(file[10:end].decode())
    assert end % 64 == 0 and file[:end].endswith(b"\n") and header["fortran_order"] is False
    return header["descr"], header["shape"], file[end:]


def check_served_as_npy(project, path, descr, shape, content):
    whole = project.call("GET", path + ".npy").body
    assert unpack(whole) == (descr, shape, content)
    for first, end in [(2, 9), (60, 300), (200, 400)] if len(content) > 4096 else []:
        part = project.call("GET", path + ".npy", headers={"Range": f"bytes={first}-{end - 1}"})
        assert (part.status, part.body) == (206, whole[first:end])
