import ast
import json
import urllib.error
import urllib.request

import pytest
from playwright.sync_api import expect

import workbench as wb

# A file that was copied into the models' folder can have any name.
ODD_NAME = 'it\'s "odd" \\n <b>{é}'
# A proxy in the environment must not see requests for the test's own server.
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@pytest.fixture
def lab_folder(lab_folder):
    (lab_folder / "workbench-tutorials").mkdir()
    (lab_folder / "workbench-tutorials" / "tickets.csv").write_text("text\nmy own\n")
    return lab_folder


def request(lab, method, endpoint, **headers):
    url = f"{lab.url}net-workbench/{endpoint}"
    with direct.open(urllib.request.Request(url, method=method, headers=headers)) as reply:
        return json.load(reply)


def test_the_endpoints_need_a_token_and_copying_the_tutorials_keeps_edits(lab):
    for method, endpoint in [("GET", "models"), ("POST", "tutorials")]:
        with pytest.raises(urllib.error.HTTPError, match="403"):
            request(lab, method, endpoint)
    tutorial = lab.folder / "workbench-tutorials" / "01-triage.ipynb"
    tutorial.unlink()

    reply = request(lab, "POST", "tutorials", Authorization=f"token {lab.token}")

    assert lab.folder / reply["path"] == tutorial
    assert "Triage support tickets" in tutorial.read_text()
    assert tutorial.with_name("tickets.csv").read_text() == "text\nmy own\n"


def test_the_launcher_and_the_model_list_open_notebooks_on_a_model(page, lab, menu):
    notebook = page.locator(".jp-NotebookPanel.jp-mod-searchable")
    code = notebook.locator(".cm-content").first

    def open_and_run(button):
        # The extension saves the new notebook once its kernel answers.
        with page.expect_response(
            lambda reply: reply.request.method == "PUT" and ".ipynb" in reply.url
        ):
            button.click()
        expect(code).to_contain_text('wb.open("untitled")')
        code.click()
        page.keyboard.press("Shift+Enter")

    def card(label):
        menu("File", "New Launcher")
        return page.locator(".jp-LauncherCard[data-category='Net Workbench']", has_text=label)

    page.get_by_role("tab", name="Net Workbench models").click()
    expect(page.get_by_text("No models yet")).to_be_visible()

    open_and_run(card("New model"))
    expect(notebook.locator(".wb-empty")).to_be_visible()
    expect(page.locator(".wb-model")).to_contain_text("untitled")

    # The empty canvas comes alive when another process changes the model.
    with wb.open(lab.home / "models" / "untitled.db", run=False) as m:
        m.add_place("notes")
        m["notes"].put([{"n": 1}, {"n": 2}])
    expect(notebook.locator("[data-place=notes] .wb-count")).to_have_text("2")

    card("Tutorial").click()
    expect(notebook.get_by_role("heading", name="Triage support tickets")).to_be_visible()

    open_and_run(page.locator(".wb-model", has_text="untitled"))
    expect(notebook.locator("[data-place=notes] .wb-count")).to_have_text("2")

    (lab.home / "models" / f"{ODD_NAME}.db").touch()
    page.locator(".wb-model", has_text=ODD_NAME).click()
    expect(code).to_contain_text("odd")
    opening = code.locator(".cm-line", has_text="wb.open").text_content()
    assert ast.literal_eval(ast.parse(opening).body[0].value.args[0]) == ODD_NAME
