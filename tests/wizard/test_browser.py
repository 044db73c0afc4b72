"""The real command, in real Chromium."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

import reticent as dp

pytestmark = pytest.mark.slow

UNLABELLED = """[...document.querySelectorAll("input:not([type=hidden]), select, textarea")]
    .filter((field) => !field.labels.length && !field.ariaLabel).map((field) => field.name)"""


@pytest.fixture
def tab(browser):
    complaints, page = [], browser.new_page(viewport={"width": 360, "height": 800})
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    yield page
    page.close()
    assert complaints == []


@contextmanager
def running(place, stop, *options):
    """Gives the address. However it is stopped, it must leave nothing in its temporary folder."""
    (scratch := place / "scratch").mkdir()
    command = [sys.executable, "-m", "reticent", "wizard", "--no-browser", *options]
    environment = {**os.environ, "TMPDIR": str(scratch)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            yield server.stdout.readline().strip()
            assert list(scratch.rglob("*.csv"))
            server.send_signal(stop)
            assert server.wait(30) == 0
        finally:
            server.kill()
    assert list(scratch.iterdir()) == []


def arrive(tab, heading):
    expect(tab.locator("h1")).to_have_text(heading)
    tab.wait_for_load_state()
    expect(tab.locator("[autofocus]")).to_be_focused()
    assert tab.evaluate("document.documentElement.scrollWidth") <= 360
    assert tab.evaluate(UNLABELLED) == []


def keys(tab, selector, *presses, text=""):
    """Reach a control with Tab alone, and use it."""
    target = tab.locator(selector).element_handles()
    for _ in range(60):
        if tab.evaluate("(all) => all.includes(document.activeElement)", target):
            tab.keyboard.type(text)
            for key in presses:
                tab.keyboard.press(key)
            return
        tab.keyboard.press("Tab")
    pytest.fail(f"{selector} cannot be reached by keyboard.")


def test_the_demo_by_keyboard_alone(tab, tmp_path):
    with running(tmp_path, signal.SIGINT, "--demo") as address:
        assert address.startswith("http://127.0.0.1:")
        tab.goto(address)
        arrive(tab, "Check your file")
        keys(tab, "[name=unit]", "Enter")
        arrive(tab, "What do you want to make?")
        keys(tab, "[name=output]", "Enter")
        arrive(tab, "Add a statistic")
        keys(tab, "[name=kind]", "ArrowDown", "ArrowDown")
        keys(tab, "#column", text="eng")
        keys(tab, "#answered", text="80")
        keys(tab, "#by0", text="reg")
        expect(tab.locator("#keys0")).to_have_value("North, South, East, West")
        keys(tab, ".primary", "Enter")
        arrive(tab, "Your statistics")
        keys(tab, ".primary", "Enter")
        arrive(tab, "Balance accuracy and privacy")
        keys(tab, "[name=level]", "ArrowUp")
        expect(tab.locator("#promise")).to_contain_text("62.2% sure")
        keys(tab, "[type=range]", "Home")
        expect(tab.locator(".figure")).to_contain_text("Too noisy to use")
        tab.keyboard.press("End")
        expect(tab.locator(".figure")).to_contain_text("Good")
        keys(tab, "text=Preview for free", "Enter")
        arrive(tab, "Preview")
        expect(tab.get_by_text("These are not your results")).to_be_visible()
        keys(tab, ".primary", "Enter")
        arrive(tab, "Review before you publish")
        keys(tab, "#agreed", "Space", "Enter")
        arrive(tab, "Your report is ready")
        expect(tab.frame_locator("iframe").get_by_role("rowheader", name="North")).to_be_visible()
        with tab.expect_download() as download:
            keys(tab, ".primary", "Enter")
        assert download.value.suggested_filename == "report.zip"


def test_synthetic_rows_by_keyboard_and_then_without_scripts(browser, tab, tmp_path):
    with running(tmp_path, signal.SIGINT, "--demo") as address:
        tab.goto(address)
        keys(tab, "[name=unit]", "Enter")
        arrive(tab, "What do you want to make?")
        keys(tab, "[name=output]", "ArrowDown", "Enter")
        arrive(tab, "Pick the columns")
        keys(tab, "[data-name=region] input", "Space")
        keys(tab, "[data-name=tenure] input", "Space", "Enter")
        arrive(tab, "Say what each column can hold")
        expect(tab.get_by_label("Highest value")).to_have_value("40")
        keys(tab, ".primary", "Enter")
        arrive(tab, "Balance accuracy and privacy")
        keys(tab, "[type=range]", "Home")
        expect(tab.locator("#verdict-links")).to_contain_text("Too noisy to use")
        keys(tab, "#percent", "Enter", text="60")
        arrive(tab, "Review before you publish")
        keys(tab, "#agreed", "Space", "Enter")
        expect(tab.get_by_role("progressbar")).to_be_visible()
        tab.reload()
        arrive(tab, "Your rows are ready")
        expect(tab.frame_locator("iframe").get_by_text("region × tenure")).to_be_visible()
        with tab.expect_download() as download:
            keys(tab, ".primary", "Enter")
        assert download.value.path().read_text().startswith("region,tenure\n")

        plain = browser.new_page(java_script_enabled=False)
        plain.goto(f"{address}accuracy/")
        plain.fill("#percent", "30")
        plain.get_by_role("button", name="Update the figures").click()
        expect(plain.locator("#cost")).to_contain_text("leaves 10%")
        plain.click(".primary")
        plain.check("#agreed")
        plain.click(".primary")
        expect(plain.locator(".lead")).to_contain_text("10% of the budget is left")
        plain.close()


def test_a_bad_file_a_double_click_and_an_overspend(tab, tmp_path, staff):
    def upload(name, content):
        tab.get_by_label("Your file").set_input_files(
            {"name": name, "mimeType": "text/csv", "buffer": content}
        )
        tab.get_by_role("button", name="Read the file").click()

    with running(tmp_path, signal.SIGTERM, "--folder", tmp_path / "kept") as address:
        tab.goto(address)
        upload("paper.csv", b"%PDF-1.7")
        expect(tab.locator("#file-error")).to_have_text(
            "paper.csv is a PDF document. Save it as CSV, xlsx, Parquet or JSON Lines."
        )
        arrive(tab, "Publish statistics, and keep people private")
        upload("staff.csv", staff.write_csv().encode())
        arrive(tab, "Check your file")
        tab.get_by_label("One row each").check()
        tab.click(".primary")
        arrive(tab, "What do you want to make?")
        tab.click(".primary")
        arrive(tab, "Add a statistic")
        with tab.expect_response("**/save?*"):
            tab.get_by_label("Heading in the report").fill("Everyone")
        tab.reload()
        expect(tab.get_by_label("Heading in the report")).to_have_value("Everyone")
        tab.click(".primary")
        tab.click("a.primary")
        tab.get_by_label("Roughly how many people").fill("2,000")
        tab.fill("#percent", "70")
        expect(tab.locator("#cost")).to_contain_text("leaves 30%")
        tab.click(".primary")
        tab.check("#agreed")
        assert not (tmp_path / "kept" / "ledger.db").exists()
        tab.dblclick(".primary")
        arrive(tab, "Your report is ready")
        tab.go_back()
        expect(tab.get_by_text("This report is already made")).to_be_visible()

        tab.get_by_role("link", name="Change the budget").click()
        expect(tab.locator("#percent")).to_have_value("70")
        tab.fill("#percent", "100")
        expect(tab.locator("#cost")).to_contain_text("of the budget, and 30% is left")
        tab.click(".primary")
        arrive(tab, "Review before you publish")
        expect(tab.get_by_role("button", name="Publish")).to_have_count(0)
        tab.get_by_role("link", name="Budgets and reports").click()
        arrive(tab, "Budgets and reports")
        expect(tab.get_by_text("30% is left")).to_be_visible()
    assert float(dp.Ledger(tmp_path / "kept" / "ledger.db", "staff").spent.epsilon) == 0.7


def test_a_file_with_no_header_a_split_by_month_and_an_edit_left_by_the_step_bar(tab, tmp_path):
    content = b"2024-01-31,North,7\n2024-02-01,North,7\n" * 500
    with running(tmp_path, signal.SIGTERM, "--folder", tmp_path / "kept") as address:
        tab.goto(address)
        tab.set_input_files("#file", {"name": "a.csv", "mimeType": "text/csv", "buffer": content})
        tab.click(".primary")
        tab.get_by_role("button", name="The file has no header").click()
        arrive(tab, "Check your file")
        tab.get_by_label("One row each").check()
        tab.get_by_label("Name of column 1").fill("day")
        tab.click(".primary")
        arrive(tab, "What do you want to make?")
        tab.click(".primary")
        tab.select_option("#by0", "day")
        expect(tab.locator("#keys0")).to_be_hidden()
        tab.fill("#from0", "2024-01")
        tab.fill("#to0", "2024-02")
        tab.click(".primary")
        tab.get_by_role("link", name="Change Count by month of day").click()
        with tab.expect_response("**/save?*"):
            tab.select_option("#period0", "quarter")
        tab.get_by_role("link", name="Accuracy").click()
        expect(tab.get_by_text("This is not saved yet")).to_be_visible()
        tab.click(".primary")
        tab.click("a.primary")
        tab.fill("#people", "1,000")
        tab.get_by_label("About a dozen").check()
        expect(tab.locator("#cost")).to_contain_text("spends 8.33%")
        tab.click(".primary")
        arrive(tab, "Review before you publish")
        expect(tab.locator(".recap")).to_contain_text("2024-Q1")
