from playwright.sync_api import expect

from tests.causes.streams import flights, records
from tests.causes.test_sources import evaluate
from tests.support import watching, write_jsonl
from tests.web.browser.pages import report_url


def write_log(folder):
    table = flights().replace({"UA": "<i>UA</i>"})
    return write_jsonl(folder / "log.jsonl", records(table))


def test_the_live_page_draws_the_cause_and_fetches_examples_when_asked(tab, tmp_path):
    with watching(write_log(tmp_path), "--state", tmp_path / "state") as watch:
        tab.goto(watch.url)
        expect(tab.locator("#causes td").first).to_have_text("carrier=<i>UA</i>")
        expect(tab.locator("#causes dt").last).to_have_text("missing")
        expect(tab.locator("#causes dd").last.locator(".bar")).to_have_text(["0%", "100%"])
        # The page says each thing once: these are a paragraph of their own, and bars.
        cause = tab.locator("#alerts .cause-text").first.inner_text()
        assert "carrier=<i>UA</i>" in cause
        assert tab.locator("main").inner_text().count(cause) == 1
        expect(tab.locator("#alerts")).not_to_contain_text("with most of the extra errors")
        expect(tab.locator("#alerts .contributions").first).to_contain_text("recall")
        assert not any("examples" in url for url in tab.requested)
        tab.get_by_role("button", name="Show example rows").click()
        expect(tab.locator("#causes .cause .examples li")).to_have_count(5)
        expect(tab.locator("#causes .examples li").first).to_contain_text("order-")
        tab.close()


def test_a_report_has_weak_segments_and_the_examples_that_were_asked_for(tab, tmp_path):
    tab.goto(report_url(evaluate(write_log(tmp_path), examples=True), tmp_path))
    expect(tab.locator("#segments td").first).to_be_visible()
    expect(tab.locator("#causes .examples")).to_have_count(2)
    expect(tab.locator("#causes button")).to_be_hidden()
