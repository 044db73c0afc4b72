"""The pages of a real service, in real Chromium at a phone's width."""

import re

import polars as pl
import pytest
from playwright.sync_api import expect
from service.serving import admit

from reticent.facade import Roster

WIDTH = 360
UNLABELLED = """[...document.querySelectorAll("input, textarea")]
    .filter((field) => !field.labels.length).map((field) => field.id)"""


@pytest.fixture
def tab(browser, server):
    """Chromium logs each refusal of the API, and anything else that it logs is a fault."""
    said, requests, page = [], [], browser.new_page(viewport={"width": WIDTH, "height": 800})
    page.on("console", lambda message: said.append((message.text, message.location["url"])))
    page.on("pageerror", lambda error: said.append((str(error), "")))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    cookies = page.context.cookies()
    page.close()
    assert [x for x, url in said if not (x.startswith("Failed to load") and "/v1/" in url)] == []
    assert [url for url in requests if not url.startswith(f"{server.url}/")] == []
    assert cookies == []


@pytest.fixture
def page(tab, server, token):
    sign_in(tab, server.url, token)
    return tab


def settle(tab):
    expect(tab.locator("body.busy")).to_have_count(0)
    assert tab.evaluate("document.documentElement.scrollWidth") <= WIDTH


def press(tab, name):
    tab.get_by_role("button", name=name).press("Enter")
    settle(tab)


def sign_in(tab, url, token):
    tab.goto(url)
    tab.get_by_label("Your token").fill(token)
    press(tab, "Sign in")


def price(page, sql):
    page.get_by_label("Your query").fill(sql)
    press(page, "See the price")


def paid(server, token):
    entries = server.call("/v1/datasets/staff/history", token).json["entries"]
    return [each["cost"]["share"] for each in entries]


def change_replies(page, change, *, dry_run):
    def reply(route):
        if route.request.post_data_json.get("dry_run", False) != dry_run:
            return route.fallback()
        return route.fulfill(json=change(route.fetch().json()))

    page.route("**/queries", reply)


def dearer(forecast):
    cost = {"epsilon": 50, "delta": 0, "share": 0.05, "exact": ["epsilon", "50", "0"]}
    return forecast | {"cost": cost}


def test_the_pages_need_no_token_and_hold_no_facts(server):
    files = re.findall(r'"(static/[^"]+)"', server.call("/").body.decode())
    assert "static/wizard.css" in files
    for path in ("", "curator", "static/views.js", *files):
        response = server.call(f"/{path}")
        assert response.status == 200
        assert not re.search(rb"staff|north|crowd", response.body)
        policy = response.headers["Content-Security-Policy"]
        assert "default-src 'none'; script-src 'self';" in policy
        assert "unsafe" not in policy
    assert server.call("/static/wizard.js").status == 404
    assert "/curator" not in server.call("/openapi.json").json["paths"]


@pytest.mark.slow
def test_the_example_is_priced_then_paid_for_once_and_downloaded(page, server, token):
    expect(page.locator("#analyst h1")).to_be_focused()
    expect(page.locator("#columns")).to_contain_text("north (North), south (South)")
    expect(page.locator("#columns")).to_contain_text("coast")
    assert page.evaluate(UNLABELLED) == []
    page.get_by_label("Share, in percent").fill("1.1")
    press(page, "See the price")
    expect(page.locator("#price")).to_be_focused()
    expect(page.locator("#price")).to_contain_text("for a group of 1,000 rows")
    assert paid(server, token) == []

    asked = []
    page.on("request", lambda request: asked.append(request.post_data or ""))
    page.get_by_role("button", name="Pay 1.1%").evaluate("(pay) => { pay.click(); pay.click(); }")
    settle(page)
    assert sum('"chart"' in body for body in asked) == 1
    expect(page.locator("#answer h2")).to_be_focused()
    expect(page.locator("#left")).to_contain_text("18.9% of")
    expect(page.locator("#result")).to_contain_text("Differentially private")
    chart = page.frame_locator("iframe")
    expect(chart.locator("table").first).to_have_css("table-layout", "fixed")
    expect(chart.get_by_text("Each range allows")).to_be_visible()

    with page.expect_download() as download:
        press(page, "Download as CSV")
    north = pl.read_csv(download.value.path()).row(0, named=True)
    cells = page.locator("#result td").all_inner_texts()
    assert cells[1:3] == [str(north["count"]), f"{north['count_low']} to {north['count_high']}"]
    press(page, "See the price")
    expect(page.locator("#price .figure")).to_have_text("Free")
    assert paid(server, token) == [0.011]


@pytest.mark.slow
def test_any_edit_withdraws_the_price(page, server, token):
    pay = page.locator("#pay")
    for edit in (
        lambda: page.get_by_label("Your query").press_sequentially(" "),
        lambda: page.get_by_label("Share, in percent").fill("2"),
        lambda: page.get_by_label("An epsilon").check(),
        lambda: page.get_by_label("Epsilon to spend").fill("3"),
    ):
        price(page, "SELECT COUNT(*) FROM data WHERE pay > 101.1")
        expect(pay).to_be_visible()
        edit()
        expect(pay).to_be_hidden()

    page.evaluate("""() => {
        document.getElementById("check").click();
        document.getElementById("sql").dispatchEvent(new Event("input", { bubbles: true }));
    }""")
    settle(page)
    expect(pay).to_be_hidden()
    press(page, "See the price")
    press(page, "Pay 0.3%")
    assert paid(server, token) == [0.003]


@pytest.mark.slow
def test_a_price_that_has_risen_is_not_paid(page, server, token):
    price(page, "SELECT COUNT(*) FROM data WHERE pay > 101.2")
    press(page, "Pay 1%")
    price(page, "SELECT COUNT(*) FROM data WHERE pay > 101.3")
    change_replies(page, dearer, dry_run=True)
    for button, place, words in (
        ("Pay 1%", "#ask", "The price has risen: it would now cost 5%"),
        ("Download", "#answer", "no longer free"),
        ("Open entry", "#history", "no longer free"),
    ):
        press(page, button)
        expect(page.locator(f"{place} .bad")).to_contain_text(words)
    assert paid(server, token) == [0.01]


@pytest.mark.slow
def test_an_older_answer_opens_for_free(tab, server, token):
    answers = [
        server.ask(token, sql=f"SELECT COUNT(*) AS n FROM data WHERE pay > 102.{n}1", epsilon=0.5)
        for n in range(11)
    ]
    sign_in(tab, server.url, token)
    expect(tab.locator("#history > li")).to_have_count(10)
    press(tab, "Show older entries")
    expect(tab.locator("#older")).to_be_hidden()
    press(tab, f"Open entry {answers[0].json['entry']}")
    expect(tab.locator("#result")).to_contain_text("This was free")
    expect(tab.locator("#result td").first).to_have_text(str(answers[0].json["rows"][0]["n"]))
    assert len(paid(server, token)) == 11


@pytest.mark.slow
def test_hostile_text_stays_text(page):
    hostile = "</style><img src=x onerror=alert(1)>"
    price(page, f'SELECT COUNT("{hostile}") FROM data')
    expect(page.locator("#ask .bad")).to_contain_text(hostile)
    key = f"CASE WHEN age > 40 THEN '{hostile}' ELSE 'b' END"
    price(page, f'SELECT {key} AS k, COUNT(*) AS "{hostile}" FROM data GROUP BY k')
    expect(page.locator("#price")).to_contain_text(hostile)
    press(page, "Pay")
    for place in ("#result thead", "#result tbody", "#history"):
        expect(page.locator(place)).to_contain_text(hostile)
    expect(page.frame_locator("iframe").locator("tbody")).to_contain_text(hostile)
    expect(page.locator("iframe")).to_have_attribute("sandbox", "allow-same-origin")
    expect(page.locator("main img")).to_have_count(0)


@pytest.mark.slow
def test_a_large_result_is_shown_in_parts_with_its_keys_exact(page):
    rows = [{"k": 2**60 + n, "n": 1, "n_low": 0, "n_high": 2} for n in range(100_000)]
    key = {"name": "k", "type": "int", "is_margin": False}
    change_replies(
        page, lambda x: x | {"rows": rows, "columns": [key, *x["columns"]]}, dry_run=False
    )
    price(page, "SELECT COUNT(*) AS n FROM data WHERE pay > 101.4")
    press(page, "Pay")
    press(page, "Show more rows")
    expect(page.locator("#result")).to_contain_text("The first 200 of 100,000 rows")
    expect(page.locator("#result tbody tr").last).to_contain_text(str(2**60 + 199))


@pytest.mark.slow
def test_refusals_are_shown_and_lose_nothing_typed(page, declaration, name):
    sql, refusal = "SELECT COUNT(*) FROM data WHERE pay > 101.5", page.locator(".bad")
    price(page, "SELECT COUNT(wage) FROM data")
    assert refusal.inner_text().startswith('There is no column "wage".\n')
    for share, words in (("lots", "needs a number"), ("21", "of your allowance is left")):
        page.get_by_label("Share, in percent").fill(share)
        price(page, sql)
        expect(refusal).to_contain_text(words)
        expect(page.locator("#pay")).to_be_hidden()

    page.route("**/queries", lambda route: route.abort(), times=1)
    press(page, "See the price")
    expect(refusal).to_contain_text("The service is not answering")

    Roster(declaration).revoke(name)
    press(page, "See the price")
    expect(refusal).to_contain_text("revoked")
    expect(page.get_by_label("Your token")).to_be_focused()
    page.keyboard.type(admit(declaration, f"{name}_again"))
    press(page, "Sign in")
    expect(page.get_by_label("Your query")).to_have_value(sql)
    page.reload()
    expect(page.get_by_label("Your query")).to_have_value(sql)


@pytest.mark.slow
def test_only_a_curator_sees_spending_by_analyst(tab, server, declaration, name, token):
    server.ask(token, sql="SELECT COUNT(*) FROM data WHERE pay > 101.6", share=0.003)
    sign_in(tab, f"{server.url}/curator", token)
    expect(tab.get_by_role("heading")).to_have_text("This page needs a curator's token")
    with tab.expect_navigation():
        tab.get_by_role("button", name="Sign out").click()
    assert tab.evaluate("sessionStorage.length") == 0

    sign_in(tab, server.url, admit(declaration, f"{name}_curator", None))
    theirs = tab.locator("#spending li").filter(has_text=re.compile(f"^{name} "))
    expect(theirs).to_contain_text("Spent 0.3% of the budget, from an allowance of 20%")
    Roster(declaration).revoke(name)
    press(tab, "Refresh")
    expect(theirs.locator(".tag")).to_have_text("revoked")


@pytest.mark.slow
def test_the_pages_work_under_a_path_prefix(tab, server, token):
    def proxy(route):
        path = route.request.url.removeprefix(server.url)
        if not path.startswith("/team/"):
            return route.abort()
        return route.fulfill(response=route.fetch(url=server.url + path.removeprefix("/team")))

    tab.route("**/*", proxy)
    sign_in(tab, f"{server.url}/team/curator", token)
    tab.get_by_role("link", name="Go to your own page").click()
    expect(tab.locator("#analyst h1")).to_have_text('Ask about "staff"')
