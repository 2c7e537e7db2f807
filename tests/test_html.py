"""The HTML report: what its file holds, and how it behaves in a real Chromium."""

import os
import re
import shlex
import sys
from dataclasses import replace
from html import unescape
from pathlib import Path
from urllib.parse import urlencode

import pytest
from builders import FP16, OVERFLOWING, PLAIN, ROOT, W, convert, files, save, tensor
from pages import BROWSER, DRIVER, chromium, emulate, many_compiled_rows, many_rows, visit, wait_for
from processes import STATIC, invoke, load
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from graphnet_cli.diagnostics import Code, Finding, Location
from graphnet_cli.report.baseline import compare
from graphnet_cli.report.html import to_html
from graphnet_cli.report.json_format import to_json
from graphnet_cli.report.markdown import to_markdown
from graphnet_cli.report.speedups import plain_plot
from graphnet_cli.results import Compilation, Repair, Report, Result, Run, Shard, Verdict

# As a name, a path of three folders. The first tag would end the page's own script, and the second start another.
SCRIPT = "</script><script>document.title='taken'</script><!--<script>"
MARKUP = SCRIPT + "\"'><img src=x> &amp; {{ 7 * 7 }} #a=b&c"


@pytest.fixture(scope="module")
def running_browser():
    if not (BROWSER and DRIVER) and not os.environ.get("REQUIRE_BROWSER"):
        pytest.skip("chromium and chromedriver are not on PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture
def browser(running_browser):
    """Fail the test if a script raises or the page tries the network, since the browser logs both."""
    emulate(running_browser, 1280, "light")
    yield running_browser
    assert running_browser.get_log("browser") == []


def row(name, verdict="passed", code=Code.CRASH, op="linear", **figures):
    finding = Finding(code, f"it broke in {name}", Location(f"{name}/model.py", 7), op, f"y = {op}(x)")
    figures = {"evidence": "cpu", "values": "drawn"} | figures
    return Result.of(name, "float16", Verdict(verdict), None if verdict == "passed" else finding, **figures)


ROWS = [
    row("a10", error=0.002),
    row("a9", error=4e-05, repairs=(Repair("values reach 1e5", ("loud_node",)),)),
    row("b", "failed"),
    row("c", "failed", op="matmul", error=0.5),
    row("d", "unverified", Code.CHAOTIC),
    row("e", "failed"),
]


def write_page(report, *flags, baseline=None):
    """Write page.html with `graphnet report`, and return the command's status and output."""
    Path("now.json").write_text(to_json(report))
    if baseline:
        Path("before.json").write_text(to_json(baseline))
        flags += ("--baseline", "before.json")
    return invoke("report", "now.json", "--html", "page.html", *flags)


def words_of(page):
    markup = Path(page).read_text(encoding="utf-8")
    return " ".join(unescape(re.sub(r"<(script|style).*?</\1>|<[^>]*>", " ", markup, flags=re.DOTALL)).split())


def texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(element => element.innerText)"
    return browser.execute_script(script, selector)


def names(browser):
    return texts(browser, ".sample button")


def press(browser, *keys):
    ActionChains(browser).send_keys(*keys).perform()


def follow(browser, link):
    browser.find_element("link text", link).click()
    wait_for(browser, "#table:focus-within")


@pytest.mark.parametrize(
    ("report", "said"),
    [
        (Report(ROWS[:1], complete=False), "The run was cut short, so this report is partial."),
        (Report(ROWS[:1], runs=[Run("convert", ("float16",), Shard(1, 2))], elsewhere=["z"]), "shard 1/2 alone"),
        (Report(ROWS[:1], warnings=["a receipt is damaged"]), "a receipt is damaged"),
        (Report(ROWS[:1], unconverted=["lost"]), "Originals with no conversion: 1 lost"),
        (Report([row("a", evidence="cuda", values="real")], ["cuda:0 (A card)"]), "on cuda:0 (A card), on real values"),
        (Report([row("a", evidence="static")]), "Static checks only: nothing was run."),
        (Report([row("a", scale=0.2)]), "on drawn values (1 with the weights scaled down"),
        (Report([row("z")], strict=True), "missing from this run: 1 a10 (float16)"),
        (Report([row("a", "unverified")]), "unverified"),
        (Report([row("a", "unverified")], strict=True), "unverified"),
        (Report(), "This report has no samples."),
    ],
)
def test_the_page_gives_a_run_the_standing_that_the_terminal_and_the_status_do(report, said):
    status, printed = write_page(report, baseline=Report(ROWS[:1]) if "missing" in said else None)
    assert said in printed
    assert said in words_of("page.html")
    assert ("This run passes", "This run fails")[status] in words_of("page.html")


def test_validate_writes_a_page_and_the_report_of_each_release_draws(browser):
    save(Path("in/plain"), PLAIN)
    assert invoke("validate", "in", *STATIC, "--html", "new/page.html")[0] == 0
    assert "This run passes with 1 row." in words_of("new/page.html")
    stored = sorted(ROOT.glob("tests/stored/*/report.json"))
    assert stored
    for report in stored:
        invoke("report", report, "--html", "page.html")
        visit(browser, "page.html")
        assert sorted(names(browser)) == sorted(each["sample"] for each in load(report)["samples"])
        wait_for(browser, ".sample").click()
        assert texts(browser, ".opened dl")


def test_five_thousand_failures_with_plots_take_under_3_mb():
    assert len(to_html(Report(list(many_rows(5000, failing=1.0))), None).encode()) < 3e6


def test_a_sample_named_like_a_script_opens_by_keyboard_to_its_line_cure_and_plot(browser):
    name = f"x{SCRIPT}"
    save(Path("in", name), OVERFLOWING)
    save(Path("in/plain"), PLAIN)
    invoke("convert", "in", "--dtype", "fp16", "--no-repair", "--device", "cpu", "--jobs", 1, "--html", "page.html")
    visit(browser, "page.html")
    assert names(browser) == [name, "plain"]
    press(browser, "/", "</script>")
    assert names(browser) == [name]

    press(browser, Keys.DOWN, Keys.ENTER)
    wait_for(browser, ".opened")
    assert texts(browser, ".opened .place") == [f"in/{name}/model.py:9"]
    assert texts(browser, ".opened .source") == ["loud = torch.nn.functional.linear(g, u)"]
    assert "drop --no-repair" in texts(browser, ".opened .help")[0]
    assert re.fullmatch(r"Line 9: inf or NaN, largest value [\d.]+e6 \(blamed\)", texts(browser, "figcaption")[0])
    assert [len(texts(browser, mark)) for mark in ("rect.non-finite", "rect.over", "line.bound")] == [2, 1, 3]
    press(browser, Keys.TAB * 3, Keys.LEFT)  # past the two buttons that copy a command
    assert re.fullmatch(r"Line 8: error 0.00\d+, largest value at most \d+", texts(browser, "figcaption")[0])
    assert browser.title.startswith("graphnet")


def test_every_text_of_a_report_stays_text(browser):
    fields = "sample dtype evidence device values code message op file source help rule".split()
    odd = replace(ROWS[2], **dict.fromkeys(fields, MARKUP), notes=(MARKUP,), repairs=(Repair(MARKUP, (MARKUP,)),))
    odd = replace(odd, commands=(MARKUP,))
    run = Run(MARKUP, (MARKUP,), options={MARKUP: MARKUP})
    report = Report([odd, row("lone \udc80\n")], [MARKUP], runs=[run], unconverted=[MARKUP], warnings=[MARKUP])
    write_page(report, baseline=Report([replace(odd, sample=f"gone{MARKUP}")]))
    visit(browser, "page.html")
    assert names(browser) == [MARKUP, "lone \\udc80\\n"]
    follow(browser, f"1 in {MARKUP}")
    assert names(browser) == [MARKUP]
    wait_for(browser, ".sample").click()
    assert wait_for(browser, ".opened .source").text == MARKUP
    browser.refresh()
    wait_for(browser, ".opened")
    assert texts(browser, ".opened pre") == [MARKUP, MARKUP]
    assert (len(texts(browser, "script")), texts(browser, "img"), browser.title) == (3, [], "graphnet: fails, 2 rows")


def test_the_table_is_searched_filtered_and_sorted_and_its_view_survives_a_reload(browser):
    write_page(Report(ROWS))
    visit(browser, "page.html")
    assert names(browser) == ["b", "c", "e", "d", "a10", "a9"]
    wait_for(browser, "[data-sort=sample]").click()
    assert names(browser) == ["a9", "a10", "b", "c", "d", "e"]
    for expected in (["c", "a10", "a9"], ["a9", "a10", "c"]):
        wait_for(browser, "[data-sort=error]").click()
        assert names(browser)[:3] == expected

    press(browser, "/", "LOUD_node")
    assert names(browser) == ["a9"]
    wait_for(browser, ".sample").click()
    assert wait_for(browser, ".opened .nodes").text == "1 kept in float32: loud_node"
    wait_for(browser, "#clear").click()
    Select(wait_for(browser, "[name=verdict]")).select_by_value("failed")
    press(browser, "/", "broke linear")
    assert (names(browser), texts(browser, "#count")) == (["b", "e"], ["2 of 6 rows"])
    browser.refresh()
    wait_for(browser, "#samples:not([aria-busy])")
    assert names(browser) == ["b", "e"]


def test_causes_and_changes_lead_to_their_rows(browser):
    write_page(Report(ROWS), baseline=Report([row("a9", "failed"), *ROWS[2:5]]))
    visit(browser, "page.html")
    causes = [" ".join(cause.split()) for cause in texts(browser, ".cause summary")]
    assert causes == ["3 failed crash linear 2 matmul 1", "1 unverified chaotic linear 1"]
    assert texts(browser, "#baseline li") == ["e float16 new → failed fails", "a9 float16 failed → passed"]
    wait_for(browser, ".cause summary").click()
    follow(browser, "2 in linear")
    assert names(browser) == ["e", "b"]
    browser.find_element("link text", "a9").click()
    assert "repaired" in wait_for(browser, ".sample:has([aria-expanded=true])").text
    assert wait_for(browser, ".opened dl").text.split()[:2] == ["baseline", "failed"]
    Select(wait_for(browser, "[name=marks]")).select_by_value("worse")
    assert names(browser) == ["e"]


def test_a_long_table_has_pages_and_fits_a_dark_narrow_screen(browser):
    rows = list(many_rows(250))
    write_page(Report(rows))
    last = max((each for each in rows if not each.code), key=lambda each: each.key)
    visit(browser, "page.html", f"#row={last.dtype}:{last.sample}")
    wait_for(browser, ".opened figure")
    assert texts(browser, "#count") == ["250 of 250 rows, showing 201 to 250"]
    assert wait_for(browser, "body").value_of_css_property("background-color") == "rgba(255, 255, 255, 1)"
    emulate(browser, 360, "dark")
    assert wait_for(browser, "body").value_of_css_property("background-color") == "rgba(17, 20, 24, 1)"
    wait_for(browser, ".cause summary").click()
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
    wait_for(browser, "#previous").click()
    assert (len(names(browser)), texts(browser, "#count")) == (50, ["250 of 250 rows, showing 151 to 200"])


CALM = "h = h.neg()\n" * 70  # enough calls that the plot has several in a column
TROUBLED = {
    "it's large": files("y = F.layer_norm(x, (16,)) @ w\nreturn (y,)", x=tensor(4, 16, std=1e5), w=W),
    "tied": files(f"h = x @ w\n{CALM}picks = h.argmax(-1)\n{CALM}return (picks, h)", x=tensor(8000, 16), w=W),
    "full": files("return (x @ w,)", x=tensor(1, 1, data=[65504.0]), w=tensor(1, 1, data=[1.0])),
}


def opened(browser, name, dtype="float16"):
    visit(browser, "page.html", "#" + urlencode({"row": f"{dtype}:{name}"}))
    wait_for(browser, ".opened")


def searched(browser, words):
    wait_for(browser, "#clear").click()
    press(browser, "/", words)
    return names(browser)


def test_a_row_plots_what_it_blames_and_has_commands_and_a_rule_to_copy(browser):
    for name, sample in TROUBLED.items():
        save(Path("in", name), sample)
    invoke("convert", "in", "--dtype", "fp16", "--no-repair", "--device", "cpu", "--jobs", 1, "--json", "run.json")
    invoke("report", "run.json", "--html", "page.html")
    opened(browser, "it's large")
    assert texts(browser, ".opened .headline") == ["failed[non-finite]: the argument x overflows float16"]
    assert texts(browser, "figcaption") == ["Line 6: arguments, largest value at most 6e5 (blamed)"]
    assert len(texts(browser, "rect.over")) == 1
    explain, reduce = texts(browser, ".opened .command")
    assert shlex.split(reduce)[:3] == ["graphnet", "reduce", "in/it's large"]
    assert "--> in/it's large/model.py:6" in invoke(*shlex.split(explain)[1:])[1]
    wait_for(browser, ".opened .copyable button").click()
    WebDriverWait(browser, 30, 0.02).until(lambda _: texts(browser, ".opened .copyable button")[0] == "Copied")
    wait_for(browser, "[name=search]").send_keys(Keys.COMMAND if sys.platform == "darwin" else Keys.CONTROL, "v")
    assert wait_for(browser, "[name=search]").get_property("value") == explain

    opened(browser, "tied")
    assert texts(browser, ".opened .place") == ["in/tied/model.py:78"]
    assert re.fullmatch(r"Line 78: error [\d.]+ \(blamed\)", texts(browser, "figcaption")[0])
    assert texts(browser, ".opened .rule") == [load("run.json")["samples"][-1]["rule"]]

    opened(browser, "full")
    assert texts(browser, "figcaption") == ["Line 7: error 0, largest value 65504"]
    assert texts(browser, "rect.over") == []
    assert searched(browser, "overflow") == ["it's large"]


def test_a_repair_names_its_line_and_is_found_by_its_cause_and_dtype(browser):
    drifting = files("h = x @ w\nup = h + 100\ndown = up - 100\nreturn (down @ w,)")
    results = [replace(convert(drifting).result, sample="a"), replace(convert(OVERFLOWING, FP16).result, sample="b")]
    write_page(Report([*results, row("c_bf16")]))
    opened(browser, "a", "bfloat16")
    assert texts(browser, ".opened p.repaired")[0].endswith("most of all at line 9")
    assert "in float32, from line 8: up" in texts(browser, ".opened .nodes")[0]
    found = {"fp16": ["b", "c_bf16"], "float16": ["b", "c_bf16"], "BF16": ["a", "c_bf16"], "overflow": ["b"]}
    assert {words: searched(browser, words) for words in found} == found


def test_the_address_keeps_the_open_row_and_the_page_and_back_undoes_each_step(browser):
    rows = [row(f"s{at:03}") for at in range(120)]
    write_page(Report(rows))
    visit(browser, "page.html")

    def shows(first, open_rows):
        wait = WebDriverWait(browser, 30, 0.02)
        return wait.until(
            lambda _: (names(browser)[:1], texts(browser, "[aria-expanded=true]")) == ([first], open_rows)
        )

    wait_for(browser, "[data-row='3']").click()
    shared = "#" + browser.current_url.partition("#")[2]
    wait_for(browser, "#next").click()
    browser.refresh()
    assert shows("s050", [])
    press(browser, "/", "s11")
    assert shows("s110", [])
    for view in [("s050", []), ("s000", ["s003"]), ("s000", [])]:
        browser.back()
        assert shows(*view)

    write_page(Report([row(f"new{at:02}") for at in range(50)] + rows))
    visit(browser, "page.html", shared)
    assert shows("s000", ["s003"])
    write_page(Report(rows[4:]))
    visit(browser, "page.html", shared + "&page=99")
    assert shows("s104", [])
    assert texts(browser, "#lacking") == ["This report has no row float16:s003."]


def test_the_worst_error_is_of_what_passed_or_failed(browser):
    rows = [row("a", error=0.002), row("b", "failed", error=0.3), row("c", "unverified", Code.CHAOTIC, error=0.9)]
    for more, worst in [([], "0.3"), ([row("d", "failed", Code.NON_FINITE)], "inf")]:
        write_page(Report(rows + more))
        visit(browser, "page.html")
        assert texts(browser, "#totals td:last-child") == [worst]


def test_what_fails_the_run_leads_the_list_of_what_got_worse(browser):
    now = Report([*(row(f"a{at}", "unverified", Code.CHAOTIC) for at in range(30)), row("z", low_flops=0.2)])
    before = Report([row(each.sample, low_flops=1.0) for each in now.samples])
    assert write_page(now, baseline=before)[0] == 1
    visit(browser, "page.html")
    assert texts(browser, "#baseline li")[0] == "z float16 100.0% low FLOPs → 20.0% fails"
    assert names(browser)[0] == "z"
    assert "`z (float16)`" in to_markdown(now, compare(now, before))


def test_figures_that_read_alike_are_sorted_by_their_exact_values(browser):
    figures = {"a": 2e-9, "b": 3e-9, "c": 1e-9}
    write_page(Report([row(name, error=0.01 + x, low_flops=0.5 - x, seconds=1 + x) for name, x in figures.items()]))
    for order, expected in {"error": "cab", "flops": "bac", "-seconds": "bac"}.items():
        visit(browser, "page.html", f"#sort={order}")
        assert "".join(names(browser)) == expected


def test_nothing_covers_a_filter_as_it_scrolls_into_a_laptops_screen(browser):
    write_page(Report(list(many_rows(120))))
    visit(browser, "page.html")
    emulate(browser, 1280, "light", height=800)
    covered = """
        document.querySelector("#summary").style.minHeight = "800px";
        return [...document.querySelectorAll("#filters input, #samples thead button")].filter((control) => {
            control.scrollIntoView({ block: "end" });
            const { x, y, width, height } = control.getBoundingClientRect();
            return document.elementFromPoint(x + width / 2, y + height / 2) !== control;
        }).length;
    """
    assert browser.execute_script(covered) == 0


def is_in_sight(browser, selector):
    """Say whether the element lies wholly on the screen, with nothing drawn over its first line."""
    script = """
        const element = document.querySelector(arguments[0]), box = element.getBoundingClientRect();
        const fits = box.bottom <= innerHeight + 1 && box.right <= document.documentElement.clientWidth;
        return fits && element.contains(document.elementFromPoint(box.x + box.width / 2, box.y + 4));
    """
    return browser.execute_script(script, selector)


def scroll_to(browser, top):
    browser.execute_script("scrollTo(0, arguments[0])", top)


def compiled(name, compiler="mine", dtype="float16", code=None, speedup=1.5, error=0.002, **fields):
    found = row(name, "failed" if code else "passed", code or Code.CRASH, op=None, error=error)
    return replace(found, dtype=dtype, compiler=Compilation(compiler, 0.001, speedup, 3.0, **fields))


@pytest.mark.parametrize("width", [1280, 320])
def test_the_last_row_of_a_page_shows_its_details_whether_linked_to_or_clicked(browser, width):
    write_page(Report([replace(each, sample=f"s{at:03}") for at, each in enumerate(many_rows(60, failing=0))]))
    emulate(browser, width, "light", height=800)
    visit(browser, "page.html", "#sort=sample&row=float16:s049")
    assert is_in_sight(browser, "[aria-expanded=true]")
    assert is_in_sight(browser, ".opened")

    visit(browser, "page.html", "#sort=sample")
    scroll_to(browser, 10**6)
    wait_for(browser, ".sample:last-child").click()
    assert is_in_sight(browser, "[aria-expanded=true]")
    assert is_in_sight(browser, ".opened")


def test_a_point_of_the_speedup_plot_leads_to_its_row_each_time(browser):
    write_page(Report([compiled(f"s{at:02}", speedup=1 + (at == 39)) for at in range(40)]))
    visit(browser, "page.html")
    for _ in range(2):
        scroll_to(browser, 0)
        wait_for(browser, "#speedups a[href$=s39] circle").click()
        wait_for(browser, "[aria-expanded=true]:focus")
        assert is_in_sight(browser, ".opened")


def test_sorting_by_error_starts_at_the_top_with_what_is_not_finite(browser):
    rows = [row(f"s{at:02}", error=0.001) for at in range(50)]
    rows += [row("crash", "failed"), row("off", "failed", Code.INACCURATE, error=0.5)]
    rows += [row("overflow", "failed", Code.NON_FINITE), compiled("nan", code=Code.COMPILER_INACCURATE, error=None)]
    write_page(Report(rows))
    visit(browser, "page.html")
    scroll_to(browser, 10**6)
    ActionChains(browser).click(wait_for(browser, "[data-sort=error]")).perform()
    assert (sorted(names(browser)[:2]), names(browser)[2]) == (["nan", "overflow"], "off")
    assert texts(browser, ".sample .figure:not(.wide, .flops)")[:3] == ["inf", "inf", "0.5"]
    assert is_in_sight(browser, ".sample")


def test_a_link_to_what_the_run_lacks_says_so(browser):
    write_page(Report(ROWS))
    for view, shown, said in [
        ("code=non-finite", 0, "This report has no row with code=non-finite."),
        ("benchmark=fit", 0, "This report has no row with benchmark=fit."),
        ("marks=pair", 0, "This report has no row with marks=pair."),
        ("verdikt=failed", 6, "This report has no filter called verdikt."),
        ("sort=-speedup", 6, "This report has no column for sort=-speedup."),
        ("verdict=failed&row=float16:a9", 3, "The filters hide float16:a9."),
    ]:
        visit(browser, "page.html", f"#{view}")
        assert (len(names(browser)), texts(browser, "#lacking")) == (shown, [said])
        assert is_in_sight(browser, "#lacking")
        wait_for(browser, "#clear").click()
        assert (len(names(browser)), texts(browser, "#lacking:not([hidden]), .lacking")) == (6, [])


def test_skipping_to_the_samples_keeps_the_view(browser):
    write_page(Report(ROWS))
    visit(browser, "page.html", "#verdict=failed&sort=-sample")
    scroll_to(browser, 0)
    follow(browser, "Skip to the samples")
    assert (names(browser), browser.current_url.partition("#")[2]) == (["e", "c", "b"], "verdict=failed&sort=-sample")


def test_a_phone_shows_the_cause_and_the_speedup_of_a_compiled_row(browser):
    write_page(Report([compiled("a", code=Code.COMPILER_INACCURATE, speedup=2.5)]))
    emulate(browser, 320, "light")
    visit(browser, "page.html", "#table")
    assert {"compiler-inaccurate", "2.50x"} <= set(texts(browser, ".sample")[0].split())
    assert all(is_in_sight(browser, part) for part in (".sample .code", ".sample .flops", "[data-sort=speedup]"))


def test_a_row_says_which_error_each_of_its_figures_is(browser):
    write_page(Report([replace(next(many_rows(1, failing=0)), error=0.54)]))
    visit(browser, "page.html")
    wait_for(browser, ".sample").click()
    assert facts(browser)["worst result's error"] == "0.54"
    assert "error of each line's value" in texts(browser, "figure")[0]
    assert "the one draw that decided the verdict" in texts(browser, "figure")[0]


def test_nothing_scrolls_sideways_or_is_cut_off_on_a_narrow_screen(browser):
    long = "a_name_that_goes_on" * 4
    too_wide = """
        for (const each of document.querySelectorAll("details")) each.open = true;
        const edge = document.documentElement.clientWidth;
        const sticksOut = (element) => element.getBoundingClientRect().right > edge && !element.closest(".operators");
        const found = [...document.body.querySelectorAll("*")].filter(sticksOut).map((element) => element.outerHTML);
        return [document.documentElement.scrollWidth - edge, ...found.slice(0, 1)];
    """
    converted = [*many_rows(4, failing=1), row(long, "unverified", Code.OUT_OF_RANGE_WHEN_DRAWN, long)]
    several = list(many_compiled_rows(8, ("a", "b", "c", "d", "e", "f", f"{long}.py:backend")))
    for rows, views in [(converted, [""]), (several[6::7], [""]), (several, ["", "#view=rows"])]:
        before = [replace(each, verdict=Verdict.PASSED, code=None, low_flops=0.1) for each in rows]
        write_page(Report(rows, warnings=[long]), baseline=Report(before))
        for view in views:
            visit(browser, "page.html", view)
            wait_for(browser, "[data-row='0']").click()
            for width in (320, 620, 920, 1070):  # the last three are just wide enough for the next layout
                emulate(browser, width, "light")
                assert browser.execute_script(too_wide) == [0], (width, view)


def crashed(name, compiler, cause, in_float32, calls=9, **fields):
    found = compiled(name, compiler, code=Code.COMPILER_CRASH, speedup=None, error=None, calls=calls, **fields)
    found = replace(found, compiler=replace(found.compiler, cause=cause, in_float32=in_float32))
    return replace(found, message=f"{cause} in {name}", commands=(f"graphnet reduce {name} --compiler {compiler}",))


def facts(browser):
    return dict(zip(texts(browser, ".opened dt"), texts(browser, ".opened dd"), strict=True))


def lines(browser, selector):
    return [" ".join(line.split()) for line in texts(browser, selector)]


TWO_COMPILERS = [
    *(compiled(name, "fast", speedup=2.0, version="1.2", seconds=0.0005, eager_seconds=0.001) for name in "abcde"),
    *(crashed(name, "dir/slow.py:f", "no such operator", True, version="0.7") for name in "abc"),
    crashed("d", "dir/slow.py:f", "dtypes differ", False, traceback="Traceback:\n  in add\nTypeError: dtypes differ"),
    crashed("e", "dir/slow.py:f", "dtypes differ", False, calls=2),
    crashed("f", "fast", "bad cast", False),
    replace(row("g", "unverified", Code.CHAOTIC), asked_compiler="fast"),
]


def test_a_compilers_failures_are_grouped_with_those_of_half_precision_first(browser):
    write_page(Report(TWO_COMPILERS), baseline=Report(TWO_COMPILERS[:-2]))
    visit(browser, "page.html")
    assert lines(browser, "#bugs h2, #bugs summary") == [
        "Failures in half precision alone 2 causes. The float32 original does not fail in this way.",
        "2 slow crash dtypes differ in e",
        "1 fast crash bad cast in f new",
        "Failures in float32 too 1 cause. The float32 original fails in the same way.",
        "3 slow crash no such operator in a",
    ]
    assert texts(browser, "#bugs [open] .copyable pre") == ["graphnet reduce e --compiler dir/slow.py:f"]
    follow(browser, "Show 2 rows in the table")
    assert lines(browser, ".line:has(.match) th") == ["e", "d"]

    group = "#" + browser.current_url.partition("#")[2]
    write_page(Report([*TWO_COMPILERS[:8], crashed("z", "dir/slow.py:f", "dtypes differ", False)]))
    visit(browser, "page.html", group)
    assert lines(browser, ".line th") == ["z"]


def test_compilers_stand_side_by_side_and_each_cell_opens_its_own_row(browser):
    write_page(Report(TWO_COMPILERS))
    visit(browser, "page.html")
    assert lines(browser, "#totals tbody tr") == [
        "slow float16 0 0 5 0 - -",
        "fast float16 5 1 1 0 2.00x 0.002",
    ]
    assert lines(browser, "#versions") == ["slow 0.7 fast 1.2"]
    assert "not GraphNet's ES(t)" in texts(browser, "#summary")[0]
    assert lines(browser, "#of-lines") == ["sample dtype slow fast"]
    assert sorted(lines(browser, ".line"))[2:] == [
        "c float16 crash 2.00x",
        "d float16 crash half-only 2.00x",
        "e float16 crash half-only 2.00x",
        "f float16 not run crash half-only",
        "g float16 not run chaotic",
    ]

    opened(browser, "d", "dir/slow.py:f:float16")
    assert texts(browser, ".traceback") == ["Traceback:\n  in add\nTypeError: dtypes differ"]
    press(browser, Keys.TAB, Keys.ENTER)
    assert browser.current_url.endswith("#row=fast%3Afloat16%3Ad")
    shown = facts(browser)
    assert [shown[name] for name in ("version", "a compiled call", "an eager call")] == ["1.2", "0.5 ms", "1 ms"]
    press(browser, Keys.DOWN)
    assert texts(browser, ".line:focus-within th, :focus") == ["f", "crash"]
    opened(browser, "d")
    assert facts(browser)["in float32"] == "does not fail this way"

    wait_for(browser, "#side-by-side").click()
    follow(browser, "1")
    assert lines(browser, ".line") == ["g float16 not run chaotic"]
    visit(browser, "page.html", "#view=rows&search=TypeError")
    assert lines(browser, ".sample")[0].startswith("d half-only float16 slow failed compiler-crash")


def test_every_text_of_a_compiler_stays_text(browser):
    odd = crashed(MARKUP, MARKUP, MARKUP, False, version=MARKUP, traceback=f"{MARKUP}\nlone \udc80")
    write_page(Report([odd, compiled(MARKUP, MARKUP, "bfloat16"), compiled("a", "lone \udc80")], torch=MARKUP))
    visit(browser, "page.html")
    assert texts(browser, ".telling") == [odd.message]
    follow(browser, MARKUP)
    assert texts(browser, ".traceback") == [f"{MARKUP}\nlone \\udc80"]
    assert lines(browser, ".line .cell")[-1] == "1.50x"
    assert (len(texts(browser, "script")), texts(browser, "img"), browser.title) == (3, [], "graphnet: fails, 3 rows")


def test_the_plain_plot_tells_compilers_apart():
    title, *plot = plain_plot([compiled("x", "one", speedup=8), compiled("x", "two", code=Code.COMPILER_INACCURATE)])
    assert title == "Speedup against error (a one, b two; a capital did not pass)"
    assert re.findall("[a-wyzA-Z]", "".join(plot)) == ["a", "B"]
