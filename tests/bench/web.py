"""The web API with a million results and 100,000 hosts, as `name value unit` lines.

It times each of the dashboard's pages and whole downloads, and then the scheduler, alone and beside
readers in turns. The results come from generated hosts, through the server; the other hosts and
their credit are written into the database. Replies are checked.
"""

import argparse
import os
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from itertools import cycle
from pathlib import Path
from types import SimpleNamespace

from harness.programs import BUILD, wait_for
from harness.work import cpu_seconds
from server import positive, warm_up
from server_check import WrongResults, require
from server_rig import TOO_MANY_MEBIBYTES, Site, build_app, peak_megabytes, profile, show
from web_pages import BATCH, FOR_ADMINS, FOR_ANYONE, Browser, check_flat, same

TARGET_MS = 200
TASKS_A_SYNC = 16
# A flat-out fleet would measure only the length of its own queue, so latency has a paced one.
FLEETS = {"flat_out": {"hosts": 64}, "paced": {"hosts": 50, "pause_ms": 250}}
DOWNLOADS = {
    "csv": ("results", {"format": "csv"}),
    "ndjson": ("results", {}),
    "feed": ("feed", {}),
}
DRESS_FLEET = (
    "UPDATE account SET credit = credit + 1 + id * 7919 % 10007 WHERE id > 1",
    "UPDATE account SET agreed_count = max(agreed_count, 1) WHERE id > 1",
    "UPDATE device SET model = 'model ' || (host_id % 200) WHERE agreed_count = 0",
    "UPDATE host SET lease_end_clock = 1 << 40, is_online = 1 WHERE id % 2",
)


def submit_publicly(site, name, rows):
    call = site.project.call
    bundle = call("GET", "/apps/stripes").json()["bundle"]
    begun = call("POST", "/submissions", {"name": name, "bundle": bundle, "public": True}).json()
    path = f"/submissions/{begun['submission']}"
    call("POST", f"{path}/units", {"first": 1, "columns": ["mebibytes"], "rows": rows})
    same("the opening's status", call("POST", f"{path}/open", {"units": len(rows)}).status, 200)


def build(site, size):
    site.complete(BATCH, size.results, hosts=32, tasks=256)
    site.project.call("POST", f"/batches/{BATCH}/public")
    for number in range(size.waiting_batches):
        submit_publicly(site, f"waiting-{number}", [[TOO_MANY_MEBIBYTES]])
    problem = site.project.server.stop()
    assert not problem, problem
    for statement in DRESS_FLEET:
        site.project.sql(statement)
    site.project.server.start()


def visit(site, size, name, source="127.0.0.1"):
    """Returns the milliseconds from connecting until the page's last reply has been checked."""
    token = site.project.token if name in FOR_ADMINS else None
    with closing(Browser(site.project, token, source)) as browser:
        began = time.monotonic()
        browser.get("/project")
        {**FOR_ANYONE, **FOR_ADMINS}[name](browser, size)
        return 1000 * (time.monotonic() - began)


def thread_seconds(pid, only_readers=False):
    """CPU time, to the nanosecond. The threads that read are those with a lower priority."""
    usual = os.getpriority(os.PRIO_PROCESS, pid)
    return sum(
        int((task / "schedstat").read_text().split()[0]) / 1e9
        for task in Path(f"/proc/{pid}/task").iterdir()
        if not only_readers or os.getpriority(os.PRIO_PROCESS, int(task.name)) > usual
    )


def disk_megabytes(pid):
    """What it has read that was not in the page cache."""
    lines = Path(f"/proc/{pid}/io").read_text().splitlines()
    return int(dict(line.split(": ") for line in lines)["read_bytes"]) / 1e6


def await_survey(site):
    """Until it has counted the hosts, a server that has just started cannot tell this."""
    wait_for(lambda: site.project.batch("waiting-0")["waiting"], "a batch to say why it waits", 300)


def time_pages(site, size, options):
    await_survey(site)
    worst = {}
    for name in [*FOR_ANYONE, *FOR_ADMINS]:
        spent, read = thread_seconds(site.pid), disk_megabytes(site.pid)
        times = [visit(site, size, name) for _ in range(options.visits)]
        spent = thread_seconds(site.pid) - spent
        worst[name] = max(times)
        show(f"page_{name}_median", statistics.median(times), "ms")
        show(f"page_{name}_worst", worst[name], "ms")
        show(f"page_{name}_server_cpu", 1000 * spent / options.visits, "ms")
        show(f"page_{name}_read_from_disk", disk_megabytes(site.pid) - read, "MB")
    show("pages_worst", max(worst.values()), "ms")
    show(f"pages_over_{TARGET_MS}_ms", sum(ms >= TARGET_MS for ms in worst.values()), "pages")


def download(site, size, kind, token=None, source="127.0.0.1", stop=None):
    """Returns how many rows came. A CSV's last row is checked, and site.check() sees to NDJSON."""
    route, query = DOWNLOADS[kind]
    rows, end = -(kind == "csv"), b""
    with closing(Browser(site.project, token, source)) as browser:
        response = browser.open(f"/batches/{BATCH}/{route}", **query)
        while piece := response.read(1 << 16):
            rows, end = rows + piece.count(b"\n"), end[-1000:] + piece
            if stop and stop.is_set():
                return rows
    same(f"rows of {kind}", rows, size.results)
    if kind == "csv":
        check_flat([map(int, end.splitlines()[-1].split(b","))])
    return rows


def time_downloads(site, size, options):
    site.restart()
    show("download_idle_server_memory", peak_megabytes(site.pid), "MB")
    for kind in DOWNLOADS:
        path = options.perf and options.perf / f"{kind}.data"
        with profile(site.pid, path, "-g") if path else nullcontext():
            began, spent = time.monotonic(), cpu_seconds(site.pid)
            download(site, size, kind)
            seconds, spent = time.monotonic() - began, cpu_seconds(site.pid) - spent
        show(f"download_{kind}_time", seconds, "s")
        show(f"download_{kind}_server_cpu_per_row", 1e6 * spent / size.results, "us")
    show("download_peak_server_memory", peak_megabytes(site.pid), "MB")


@contextmanager
def readers(site, size, count):
    """Each has its own address. Half download without a rest, and half go from page to page."""
    stop, seen = threading.Event(), SimpleNamespace(rows=[], page_ms=[])

    def keep_downloading(number, source):
        kind, token = ("csv", "ndjson")[number % 2], site.project.token if number == 0 else None
        while not stop.is_set():
            seen.rows.append(download(site, size, kind, token, source, stop))

    def keep_browsing(number, source):
        names = [*FOR_ANYONE, *FOR_ADMINS]
        first = number * len(names) // count
        for name in cycle(names[first:] + names[:first]):
            seen.page_ms.append(visit(site, size, name, source))
            if stop.is_set():
                return

    with ThreadPoolExecutor(2 * count) as pool:
        running = [
            pool.submit(job, number, f"127.0.{place}.{number + 1}")
            for place, job in enumerate([keep_downloading, keep_browsing], 1)
            for number in range(count)
        ]
        try:
            yield seen
        finally:
            stop.set()
    for job in running:
        job.result()


def gauges(site, generator):
    return Counter(
        seconds=time.monotonic(),
        server=cpu_seconds(site.pid),
        reading=thread_seconds(site.pid, only_readers=True),
        clients=time.process_time(),
        fleet=cpu_seconds(generator.process.pid),
    )


def measure_window(site, generator, seconds):
    generator.tally()
    before = gauges(site, generator)
    time.sleep(seconds)
    window, after = generator.tally(), gauges(site, generator)
    after.subtract(before)
    assert window.syncs, "no sync was answered"
    assert window.tasks >= TASKS_A_SYNC / 2 * window.syncs, "the work ran out: raise --backlog"
    return SimpleNamespace(**vars(window), **after)


def measure_sending(site, size, options):
    """Connections' threads encrypt for readers and for hosts alike. With no hosts at work, this
    finds how much of that comes with each second of the threads that read."""
    before = thread_seconds(site.pid), thread_seconds(site.pid, only_readers=True)
    with readers(site, size, options.readers):
        time.sleep(options.seconds)
    reading = thread_seconds(site.pid, only_readers=True) - before[1]
    return (thread_seconds(site.pid) - before[0] - reading) / reading


def show_windows(name, windows, sending=0):
    """Returns the reports a second, and the readers' share of the CPU time that was spent."""
    total = Counter()
    for window in windows:
        total.update(vars(window))
    rate = total["accepted"] / total["seconds"]
    reading = (1 + sending) * total["reading"] + total["clients"]
    show(f"{name}_reports_per_second", rate, "reports/s")
    for part in ("server", "reading", "clients", "fleet"):
        show(f"{name}_{part}_cpu", total[part] / total["seconds"], "cores")
    for rank, over_rounds in [("median", statistics.median), ("p99", max), ("worst", max)]:
        nanoseconds = over_rounds(getattr(window, f"{rank}_ns") for window in windows)
        show(f"{name}_sync_{rank}", nanoseconds / 1e6, "ms")
    show(f"{name}_retries", total["refusals"] + total["breaks"], "requests")
    return rate, reading / (total["server"] + total["clients"] + total["fleet"])


def compare(site, size, options, name, sending):
    flags, windows, rows, page_ms = dict(FLEETS[name]), defaultdict(list), [], []
    hosts = flags.pop("hosts")
    with site.generator(hosts, tasks=TASKS_A_SYNC, **flags) as generator:
        warm_up(generator, hosts, TASKS_A_SYNC)
        for _ in range(options.rounds):
            windows["alone"].append(measure_window(site, generator, options.seconds))
            with readers(site, size, options.readers) as seen:
                windows["beside"].append(measure_window(site, generator, options.seconds))
            rows, page_ms = rows + seen.rows, page_ms + seen.page_ms
    alone, _ = show_windows(f"{name}_alone", windows["alone"])
    beside, share = show_windows(f"{name}_beside", windows["beside"], sending)
    require(sum(rows), "the readers got no rows")
    show(f"{name}_beside_rows_read", sum(rows), "rows")
    show(f"{name}_beside_pages_read", len(page_ms), "pages")
    show(f"{name}_beside_page_median", statistics.median(page_ms), "ms")
    if name == "flat_out":
        show("scheduler_fall", 100 * (1 - beside / alone), "%")
        show("readers_share_of_cpu", 100 * share, "%")


def time_scheduler(site, size, options):
    if "backlog" not in site.periods:
        site.submit("backlog", options.backlog)
    await_survey(site)
    sending = measure_sending(site, size, options)
    show("sending_cpu_per_reading_cpu", sending, "s/s")
    for name in FLEETS:
        compare(site, size, options, name, sending)
    # It starts afresh at about 35 MB, unless readers keep it from that.
    show("write_ahead_log", (site.project.folder / "lull.db-wal").stat().st_size / 1e6, "MB")


def check(site, *_):
    show("results_checked", site.check(), "units")


CASES = {
    "pages": time_pages,
    "downloads": time_downloads,
    "scheduler": time_scheduler,
    "check": check,
}


def parse_options():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("cases", nargs="*", default=list(CASES), metavar="CASE", help=", ".join(CASES))
    add("--scale", type=positive(float), default=1, help="multiplies results, hosts and batches")
    add("--visits", type=positive(int), default=5, help="to each page")
    add("--seconds", type=positive(float), default=2, help="of each of the scheduler's windows")
    add("--rounds", type=positive(int), default=3, help="of those, alone and beside readers")
    add("--readers", type=positive(int), default=4, help="that download, and as many that browse")
    add("--backlog", type=positive(int), default=1_000_000, help="units for those windows")
    add("--dir", type=Path, default=BUILD, help="where the project goes: use a real disk")
    add("--perf", type=Path, metavar="DIR", help="records each download, as DIR/NAME.data")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {min(unknown)}; there are {', '.join(CASES)}")
    if options.readers > 250:
        parser.error("there are addresses for 250 readers")
    return options


def main():
    options = parse_options()
    size = SimpleNamespace(
        results=max(round(1_000_000 * options.scale), 1000),
        hosts=max(round(100_000 * options.scale), 200),
        waiting_batches=max(round(120 * options.scale), 1),
    )
    with tempfile.TemporaryDirectory(prefix="bench-web-", dir=options.dir) as folder:
        home = Path(folder).resolve()
        with Site(home, build_app(home / "bundle"), size.hosts) as site:
            try:
                build(site, size)
                show("results", size.results, "units")
                show("hosts", size.hosts, "hosts")
                for name in options.cases:
                    CASES[name](site, size, options)
            except WrongResults as wrong:
                sys.exit(f"A reply is wrong. {wrong}")


if __name__ == "__main__":
    main()
