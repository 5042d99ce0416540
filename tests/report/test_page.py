from tests.browser import opened


def test_the_report_draws_offline_and_keeps_text_as_text(demo):
    _, document = demo
    with opened(document["report"]) as page:
        page.wait_for_selector("#topic-map circle")
        assert page.locator("#backtest-plot .scatterlayer .trace").count() == 4
        assert page.inner_text("h1") == "Forecast for a synthetic field"
        assert page.inner_text(".trust") == document["trust"].replace("`", "")
        assert f"{document['forecasters']['svr']['spearman']:.2f}" in page.inner_text("#backtest")
        assert "from text alone" in page.inner_text("#backtest")
        assert "hindsight labels" in page.inner_text("main")
        assert "large language models" in page.locator("#drafts b").first.inner_text()
        assert "<script>window.ran = 1</script> <img src=x>" in page.inner_text("#drafts")
        assert page.evaluate("window.ran") is None
