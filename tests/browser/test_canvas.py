import nbformat
import pytest
from playwright.sync_api import expect

import workbench as wb

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def lab_folder(lab_folder):
    """The notebook that `workbench lab` opens, cut down to a canvas with room to scroll."""
    cells = [
        nbformat.v4.new_markdown_cell("# Triage support tickets"),
        nbformat.v4.new_code_cell('import workbench as wb\nwb.open("drawn")'),
        nbformat.v4.new_code_cell("#\n" * 100),
    ]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    (lab_folder / "workbench-tutorials").mkdir()
    nbformat.write(
        nbformat.v4.new_notebook(cells=cells, metadata=kernel),
        lab_folder / "workbench-tutorials" / "01-triage.ipynb",
    )
    return lab_folder


def test_the_canvas_holds_still_leaves_the_wheel_alone_and_follows_the_theme(page, lab, menu):
    canvas = page.locator(".wb-canvas")
    lane = canvas.locator("[data-lane=ask]")

    def positions():
        return canvas.locator(".react-flow__viewport, .react-flow__node").evaluate_all(
            "nodes => nodes.map(node => node.style.transform)"
        )

    with wb.open(lab.home / "models" / "drawn.db", run=False) as m:
        m.lane("ask", label=MARKUP, reads="in", llm="${input.data.n}", writes="out").start()
        page.get_by_text("import workbench").click()
        page.keyboard.press("Control+Enter")
        expect(lane.locator(".wb-lane-name")).to_have_text(MARKUP)
        expect(canvas.locator(".wb-line")).to_have_count(2)
        before = positions()

        m["in"].put([{"n": n} for n in range(1234)])

    expect(canvas.locator("[data-place=in] .wb-count")).to_have_text("1,234")
    expect(lane).to_contain_text("blocked")
    expect(canvas.locator(".wb-notes")).to_contain_text("use_llm")
    assert positions() == before

    canvas.get_by_role("button", name="Zoom out").click()
    assert positions() != before
    canvas.get_by_role("button", name="Fit view").click()
    expect(canvas.locator(".react-flow__viewport")).to_have_js_property(
        "style.transform", before[0]
    )

    lane.hover()
    page.mouse.wheel(0, 100)
    expect(page.locator(".jp-WindowedPanel-outer")).not_to_have_js_property("scrollTop", 0)
    assert positions() == before

    expect(canvas).to_have_css("color-scheme", "light")
    menu("Settings", "Theme", "JupyterLab Dark")
    expect(canvas).to_have_css("color-scheme", "dark")

    menu("Kernel", "Restart Kernel…")
    page.locator(".jp-Dialog .jp-mod-accept").click()
    expect(canvas).to_contain_text("The kernel has restarted")
    expect(page.get_by_text("| Idle")).to_be_visible()
