import re

from playwright.sync_api import expect

import workbench as wb

TICKETS = 96
SUMMARY = re.compile(r"\d+ assigned, \d+ in review, \d+ fires")


def spent(lab):
    with wb.open(lab.home / "models" / "support-tutorial.db", run=False) as m:
        places = {place: m[place].count() for place in ("inbox", "sorted", "review", "assigned")}
        return places, len(m.fires()), len(m["triage"].versions()), m.usage().to_json()


def test_the_tutorial_runs_on_a_live_canvas_and_survives_a_restart(page, lab, menu):
    canvas = page.locator(".wb-canvas").first
    inbox = canvas.locator("[data-place=inbox] .wb-count")
    triage = canvas.locator("[data-lane=triage]")

    menu("Run", "Run All Cells")
    page.get_by_role("heading", name="Start it, and watch").scroll_into_view_if_needed()

    # The kernel is busy from here until the inbox is empty.
    expect(triage).to_contain_text("mock")
    expect(triage).to_contain_text("running")
    first = inbox.text_content()
    expect(inbox).not_to_have_text(first)
    assert 0 < int(inbox.text_content()) < int(first) <= TICKETS
    expect(triage).to_contain_text("v2")
    expect(inbox).to_have_text("0")
    expect(page.get_by_text(SUMMARY)).to_be_attached()
    summary = page.get_by_text(SUMMARY).text_content()
    before = places, *_ = spent(lab)
    assert places["assigned"] > places["review"] > 0
    assert sum(places.values()) == TICKETS

    menu("Kernel", "Restart Kernel and Clear Outputs of All Cells…")
    page.locator(".jp-Dialog .jp-mod-accept").click()
    expect(page.get_by_text(SUMMARY)).not_to_be_attached()
    expect(page.get_by_text("| Idle")).to_be_visible()
    menu("Run", "Run All Cells")

    expect(page.get_by_text(SUMMARY)).to_have_text(summary)
    canvas.scroll_into_view_if_needed()
    for place, count in places.items():
        expect(canvas.locator(f"[data-place={place}] .wb-count")).to_have_text(str(count))
    expect(triage).to_contain_text("v2")
    assert spent(lab) == before
