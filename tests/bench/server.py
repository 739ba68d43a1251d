"""The server's speed and memory under a fleet of generated hosts, as `name value unit` lines.

Each measurement has a new project, with durable commits, quorum 2 and 64-byte outputs, and ends by
checking every result. The limits on one address's connections and on one host's requests are off.
"""

import argparse
import resource
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace

from harness.programs import BUILD, wait_for
from server_check import QUORUM, WrongResults
from server_rig import (
    SETTINGS,
    TOO_MANY_MEBIBYTES,
    Site,
    build_app,
    download,
    peak_megabytes,
    profile,
    show,
)

MILLION = 1_000_000
QUEUED = 100_000
REGISTERED = 1000
FULL_SHARE = 0.97
# The load beside a submission. A flat-out one would measure only the length of its own queue.
PACED_HOSTS, PACED_PAUSE_MS = 100, 500


class Bench:
    def __init__(self, options, folder):
        self.options, self.folder = options, folder
        self.bundle = build_app(folder / "bundle")

    def scaled(self, count, least=1):
        return max(round(count * self.options.scale), least)

    def queued(self, count=QUEUED):
        """Never so few that the warm-up would use them up."""
        return self.scaled(count, least=max(count // 5, 8 * 16 * self.options.hosts))

    @contextmanager
    def site(self, registered=REGISTERED, **settings):
        with tempfile.TemporaryDirectory(dir=self.folder) as home:
            registered = max(registered, self.options.hosts)
            with Site(Path(home), self.bundle, registered, **settings) as site:
                yield site

    def profile(self, site, name):
        if not self.options.perf:
            return nullcontext()
        return profile(site.pid, self.options.perf / f"{name}.data", self.options.perf_flags)


def warm_up(generator, hosts, tasks):
    """Until a whole round of syncs carries what it asks for."""
    seen = Counter()
    for tally in generator.tallies("full syncs"):
        seen.update(syncs=tally.syncs, tasks=tally.tasks)
        if seen["syncs"] >= hosts:
            if generator.accepted >= hosts and seen["tasks"] >= FULL_SHARE * tasks * seen["syncs"]:
                return
            # A server that never fills its syncs is measured as it is: tasks_per_sync shows it.
            if generator.accepted >= 8 * hosts * tasks:
                return
            seen.clear()


def measure_window(bench, site, name, generator, tasks):
    """It ends early if the batch would run out."""
    hosts, seen = bench.options.hosts, Counter()
    with bench.profile(site, name):
        before = site.gauges(generator)
        generator.tally()
        spare = QUORUM * (site.periods["batch"] - 2 * hosts * tasks) - before.reports
        for tally in generator.tallies("the window to end"):
            seen.update(vars(tally))
            is_over = time.monotonic() - before.seconds >= bench.options.seconds
            if seen["accepted"] >= spare or (is_over and seen["syncs"] >= 2 * hosts):
                break
        after = site.gauges(generator)
    spent = {key: value - getattr(before, key) for key, value in vars(after).items()}
    assert spent["reports"] and spent["server_seconds"], "the window was too short to measure"
    return SimpleNamespace(**seen, **spent)


def measure(bench, site, name, tasks=16, connection="kept"):
    """One window of work on the batch called "batch"."""
    options = bench.options
    flags = {"tasks": tasks, "connection": connection, "in_flight": options.in_flight}
    with site.generator(options.hosts, **flags) as generator:
        warm_up(generator, options.hosts, tasks)
        window = measure_window(bench, site, name, generator, tasks)
    window.rate = window.reports / window.server_seconds
    return window


def show_window(prefix, window):
    show(f"{prefix}reports_per_cpu_second", window.rate, "reports/s")
    show(f"{prefix}reports_per_second", window.reports / window.seconds, "reports/s")
    show(f"{prefix}tasks_per_sync", window.tasks / window.syncs, "tasks")
    show(f"{prefix}window", window.seconds, "s")
    show(f"{prefix}server_cpu", window.server_seconds / window.seconds, "cores")
    show(f"{prefix}generator_cpu", window.generator_seconds / window.seconds, "cores")
    show(f"{prefix}handshakes_per_sync", window.handshakes / window.syncs, "handshakes")
    show(f"{prefix}retries", window.refusals + window.breaks, "requests")


def rate_case(prefix, tasks, connection):
    def case(bench):
        # Slower cases need fewer units, and submitting them is part of the run's minute.
        units = QUEUED // (1 if tasks > 1 and connection == "kept" else 2)
        with bench.site() as site:
            site.submit("batch", bench.queued(units))
            window = measure(bench, site, prefix.rstrip("_") or "kept", tasks, connection)
            show_window(prefix, window)
            if connection != "kept":
                show(f"{prefix}resumed_share", 100 * window.resumptions / window.handshakes, "%")
            show(f"{prefix}peak_memory", site.peak_megabytes(), "MB")
            show(f"{prefix}results_checked", site.check(), "units")

    return case


def measure_from_start(bench, site, name):
    start_up = site.restart()
    window = measure(bench, site, name)
    window.start_up, window.peak_megabytes = start_up, site.peak_megabytes()
    return window


def show_side(name, queued, registered, windows, checked):
    show(f"{name}_queued", queued, "units")
    show(f"{name}_registered", registered, "hosts")
    show_window(f"{name}_", sorted(windows, key=lambda one: one.rate)[(len(windows) - 1) // 2])
    show(f"{name}_start_up", max(window.start_up for window in windows), "s")
    show(f"{name}_peak_memory", max(window.peak_megabytes for window in windows), "MB")
    show(f"{name}_results_checked", checked, "units")


def compare(bench, name, units, registered=REGISTERED, ahead=0, mebibytes=(1,)):
    """A large project takes turns with new small ones, so that both meet the same noise."""
    baselines, windows, checked = [], [], 0
    with bench.site(registered) as large:
        if ahead:
            large.submit("ahead", ahead, [TOO_MANY_MEBIBYTES])
        large.submit("batch", units, mebibytes)
        for _ in range(bench.options.rounds):
            with bench.site() as small:
                small.submit("batch", bench.queued())
                baselines.append(measure_from_start(bench, small, f"{name}_baseline"))
                windows.append(measure_from_start(bench, large, name))
                checked += small.check()
        show_side(f"{name}_baseline", bench.queued(), small.registered, baselines, checked)
        show_side(name, ahead + units * len(mebibytes), large.registered, windows, large.check())
    falls = [100 * (1 - one.rate / baseline.rate) for baseline, one in zip(baselines, windows)]
    show(f"{name}_fall", statistics.median(falls), "%")
    show(f"{name}_fall_least", min(falls), "%")
    show(f"{name}_fall_greatest", max(falls), "%")


def for_all_rounds(bench, units):
    return max(bench.scaled(units), bench.options.rounds * bench.queued())


def queue(bench):
    compare(bench, "queue", for_all_rounds(bench, 10 * MILLION))


def hosts(bench):
    compare(bench, "hosts", for_all_rounds(bench, QUEUED), bench.scaled(MILLION, REGISTERED))


def blocked(bench):
    units = for_all_rounds(bench, MILLION)
    compare(bench, "blocked_batch", units, ahead=units)
    compare(bench, "blocked_units", units, mebibytes=[TOO_MANY_MEBIBYTES, 1])


def show_latency(name, tally):
    assert tally.syncs, "no sync was answered"
    show(f"{name}_syncs", tally.syncs, "syncs")
    show(f"{name}_tasks_per_sync", tally.tasks / tally.syncs, "tasks")
    show(f"{name}_retries", tally.refusals + tally.breaks, "requests")
    for rank in ("median", "p99", "worst"):
        show(f"{name}_sync_{rank}", getattr(tally, f"{rank}_ns") / 1e6, "ms")


def submit(bench):
    units, paced = bench.scaled(MILLION, bench.queued()), min(PACED_HOSTS, bench.options.hosts)
    pause_ms = PACED_PAUSE_MS * paced // PACED_HOSTS
    with bench.site() as site:
        show("submit_units", units, "units")
        show("submit_baseline_time", site.submit("batch", units), "s")
        with site.generator(paced, tasks=16, pause_ms=pause_ms) as generator:
            warm_up(generator, paced, 16)
            time.sleep(bench.options.seconds)
            show_latency("submit_baseline", generator.tally())
            with bench.profile(site, "submit"):
                generator.tally()
                show("submit_time", site.submit("large", units), "s")
                # Syncs that the submission's last step has held up belong to it.
                time.sleep(2 * pause_ms / 1000)
                show_latency("submit", generator.tally())
        show("submit_peak_memory", site.peak_megabytes(), "MB")
        show("submit_results_checked", site.check(), "units")


def results(bench):
    units = bench.scaled(MILLION, least=1000)
    sizes, peaks = {"download_baseline": max(units // 100, 1000), "download": units}, []
    with bench.site() as site:
        for name, size in sizes.items():
            site.complete(name, size, min(bench.options.hosts, 32), tasks=256)
        for name, size in sizes.items():
            site.restart()
            with bench.profile(site, name):
                rows, seconds, peak = download(site, name)
            assert rows == size, f"lull gave {rows} of {size} results"
            peaks.append((peak_megabytes(site.pid), peak))
            show(f"{name}_results", rows, "units")
            show(f"{name}_time", seconds, "s")
            show(f"{name}_server_peak_memory", peaks[-1][0], "MB")
            show(f"{name}_lull_peak_memory", peak, "MB")
        for program, small, large in zip(("server", "lull"), *peaks):
            show(f"download_{program}_memory_growth", large - small, "MB")
        show("download_results_checked", site.check(), "units")


def wake(bench):
    units = bench.options.wake_units
    parked, seen = bench.scaled(bench.options.parked, least=4 * QUORUM * units), Counter()

    def are_all_parked():
        tally = generator.tally()
        seen.update(vars(tally))
        return tally.parked == parked

    with bench.site(parked, max_waiting_agents=parked) as site:
        with site.generator(parked, tasks=1, park=True) as generator:
            wait_for(are_all_parked, "the hosts to park", seconds=600)
            seen.clear()
            with bench.profile(site, "wake"):
                began = time.monotonic()
                site.submit("batch", units)
                wait_for(lambda: site.project.batch()["state"] == "done", "the batch to be done")
                seconds = time.monotonic() - began
                # Wakes that come late count too.
                time.sleep(bench.options.seconds)
                wait_for(are_all_parked, "the hosts to park again", seconds=600)
        show("wake_parked", parked, "hosts")
        show("wake_units", units, "units")
        show("wake_needed", QUORUM * units, "hosts")
        show("wake_woken", seen["wakes"], "hosts")
        show("wake_woken_for_nothing", seen["idle_wakes"], "hosts")
        show("wake_batch_time", seconds, "s")
        show("wake_peak_memory", site.peak_megabytes(), "MB")
        show("wake_results_checked", site.check(), "units")


RATES = {
    "kept": rate_case("", 16, "kept"),
    "resumed": rate_case("resumed_", 16, "resumed"),
    "fresh": rate_case("fresh_", 16, "fresh"),
    "single": rate_case("single_", 1, "kept"),
    "single-resumed": rate_case("single_resumed_", 1, "resumed"),
    "single-fresh": rate_case("single_fresh_", 1, "fresh"),
}
LARGE = {
    "queue": queue,
    "hosts": hosts,
    "blocked": blocked,
    "submit": submit,
    "download": results,
    "wake": wake,
}
CASES = {**RATES, **LARGE}
GROUPS = {"rates": RATES, "large": LARGE, "all": CASES}


def positive(kind):
    def number(text):
        if not 0 < kind(text) < float("inf"):
            raise ValueError(text)
        return kind(text)

    return number


def parse_options():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add, names = parser.add_argument, [*CASES, *GROUPS]
    add("cases", nargs="*", default=["rates"], metavar="CASE", help=", ".join(names))
    add("--scale", type=positive(float), default=1, help="multiplies units and registered hosts")
    add("--seconds", type=positive(float), default=2, help="of each measured window")
    add("--rounds", type=positive(int), default=3, help="of each comparison")
    add("--hosts", type=positive(int), default=200, help="that ask for work")
    add("--in-flight", type=positive(int), default=200, help="syncs at once, at most")
    add("--parked", type=positive(int), default=2000, help="hosts, for wake")
    add("--wake-units", type=positive(int), default=8, help="in the batch that wakes them")
    add("--dir", type=Path, default=BUILD, help="where the projects go: use a real disk")
    add("--perf", type=Path, metavar="DIR", help="records each window, as DIR/NAME.data")
    add("--perf-flags", default="-g", help="for perf record")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(names):
        parser.error(f"there is no case {min(unknown)}; there are {', '.join(names)}")
    if options.hosts < QUORUM:
        parser.error(f"a quorum takes {QUORUM} hosts")
    return options


def main():
    options = parse_options()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    print(f"server.conf has no limit for {' or '.join(SETTINGS)}.", file=sys.stderr)
    with tempfile.TemporaryDirectory(prefix="bench-server-", dir=options.dir) as folder:
        bench = Bench(options, Path(folder).resolve())
        try:
            for word in options.cases:
                for name in GROUPS.get(word, [word]):
                    CASES[name](bench)
        except WrongResults as wrong:
            sys.exit(f"The results are wrong. {wrong}")


if __name__ == "__main__":
    main()
