"""A probe of the dashboard's ceilings, in Chromium."""

from harness.host import Host
from limits_history import grow_batch
from limits_rig import NUMBER, NotRun, check, numbered

SERIES_SIZES = """const chart = Chart.getChart(document.querySelector('canvas'));
return chart?.data.datasets.map(({data}) => data.length)"""


def open_browser(rig, project):
    try:
        from harness import browser
    except ImportError as missing:
        raise NotRun(missing) from None
    if not browser.is_installed():
        raise NotRun(browser.MISSING)
    return rig.closing(browser.Browser(rig.folder(), project))


@check("the dashboard")
def dashboard(rig, rows, columns, points, series, values):
    project, count = rig.own_project(), values // 2 + 1
    pairs = {name: {"type": "u8", "count": 2} for name in numbered("f", count)}
    buffers = {"answer": {"role": "result", "fields": pairs}}
    project.publish(rig.build(rig.app(params={"x": NUMBER}, buffers=buffers)))
    project.submit("a", "--quorum=1", "--public")
    host = Host(project)
    host.finish(host.lease(), {"answer": bytes(2 * count)})
    grow_batch(project, points + 1, f"json_set(spec, '$.params.x', i % {series + 1})")
    page = open_browser(rig, project)

    page.open("/batches/batch")
    page.see(f"the first {columns} of")
    assert [len(row) for row in page.rows("Results")] == [columns] * rows
    page.go("/batches/batch/units/1")
    page.see("2 more values")
    assert sum(name.startswith("f") for name in page.texts("dt")) == values
    page.go(f"/batches/batch?view=plot&x=unit&points={points + 1}&series=")
    page.until(lambda: page.run(SERIES_SIZES) == [points], f"{points} points")
    page.go(f"/batches/batch?view=plot&x=unit&series=x&where=x<{series}")
    page.until(lambda: len(page.run(SERIES_SIZES) or []) == series, f"{series} series")
    page.go("/batches/batch?view=plot&x=unit&series=x")
    page.until(lambda: 1 < len(page.run(SERIES_SIZES) or []) < series, "values to share series")
    return "each is reached, and not passed"
