"""Small units of the shipped apps that still have several pieces."""

from harness import science


def shipped_values(app, folder):
    path = folder / "input"
    if app == "frb":
        content, values, _ = science.burst_case("1 bit")
        path.write_bytes(content)
        return {"data": path, **values}
    if app == "nbody":
        path.write_bytes(science.pack_bodies(science.cluster(800)))
        return {"bodies": path, "steps": 2, "softening": 0.01}
    return {"collatz": {"count": 100000}, "ising": {"size": 256, "sweeps": 4}}[app]
