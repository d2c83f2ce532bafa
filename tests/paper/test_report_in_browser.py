"""The report in Chromium: on a desktop, a phone and paper, by keyboard, in dark mode and offline."""

import re
import subprocess

import pytest
from samples import AWKWARD_NAMES, ROOT, tasks

import webmcp_stats as ws
from webmcp_stats.plot._drawing.style import SMALL_TEXT

A4_HEIGHT = 842  # points
A4_TEXT_WIDTH = 695  # pixels between the report's margins

# Each number that leaves the window, its own cell or a box that hides it, or that is broken over two lines.
CLIPPED_NUMBERS = r"""(root) => {
  const clipped = [], walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT), range = new Range();
  for (let node; (node = walker.nextNode()); ) {
    if (!node.parentElement.checkVisibility()) continue;
    for (const number of node.data.matchAll(/(?<!\S)[(−+$]*\d[\d,.]*(e-\d+)?%?(?=[\s).,;]|$)/g)) {
      range.setStart(node, number.index);
      range.setEnd(node, number.index + number[0].length);
      const {left, right} = range.getBoundingClientRect();
      let isClipped = range.getClientRects().length > 1 || left < 0 || right > innerWidth;
      for (let box = node.parentElement; box; box = box.parentElement) {
        const confines = box.matches("td, th, .fit") || getComputedStyle(box).overflowX != "visible";
        if (confines) isClipped ||= right > box.getBoundingClientRect().right + 1;
      }
      if (isClipped) clipped.push(number[0]);
    }
  }
  return clipped;
}"""


@pytest.fixture(scope="module")
def browser(chromium):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    def open_report(build, width=1280, **options):
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True, **options)
        page.goto((build / "report.html").as_uri())
        return page

    yield open_report
    for context in browser.contexts:
        context.close()


@pytest.mark.parametrize(("width", "media"), [(1280, "screen"), (390, "screen"), (A4_TEXT_WIDTH, "print")])
def test_no_number_is_clipped_in_any_font(visit, founding_build, awkward_paper, width, media):
    for build in (founding_build, awkward_paper / "out"):
        page = visit(build, width)
        page.emulate_media(media=media)
        page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
        for font in ("system-ui", "monospace"):
            page.evaluate("font => document.body.style.fontFamily = font", font)
            assert page.locator("body").evaluate(CLIPPED_NUMBERS) == []
            assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_that_check_finds_a_table_that_is_too_wide(visit, founding_build):
    page = visit(founding_build, 390)
    page.evaluate("document.querySelector('.fit table').className = ''")
    assert "0.048" in page.locator("body").evaluate(CLIPPED_NUMBERS)


def test_a_line_never_breaks_inside_an_exponent(visit, write_study):
    path = write_study()
    tasks([(range(100, 130), range(200, 230))]).to_csv(path.parent / "runs.csv", index=False)
    ws.Study(path).build(path.parent / "out")
    cell = visit(path.parent / "out").get_by_role("cell", name="1.7e-17")
    cell.evaluate("cell => cell.style = 'display: block; width: 0'")
    assert cell.bounding_box()["height"] < 35


def test_the_printed_page_has_the_last_column_whole(visit, founding_build):
    pdf = visit(founding_build).pdf(format="A4", page_ranges="1-4")
    text = subprocess.run(["pdftotext", "-layout", "-", "-"], input=pdf, capture_output=True, check=True).stdout
    assert any(line.split()[:2] == [b"discover", b"Haiku"] and b"0.048" in line for line in text.splitlines())


def test_the_answer_and_its_figure_start_on_the_first_screen(visit, founding_build):
    page = visit(founding_build)
    words, figure = (page.locator(f"#answer {part}").bounding_box() for part in (".findings", "img"))
    assert words["y"] < 500 and figure["y"] + figure["height"] <= 800 and words["x"] + words["width"] < figure["x"]


def test_the_keyboard_leads_from_a_number_to_its_row_its_runs_and_a_trace(visit, founding_build):
    page = visit(founding_build)
    page.locator(".prose").get_by_role("link", name="0.127").focus()
    page.keyboard.press("Enter")
    row = page.locator("tr:has(:target)")
    assert row.inner_text().split()[:2] == ["extract", "Haiku"] and 0 < row.bounding_box()["y"] < 800
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    runs = page.locator("dialog[open]")
    assert runs.locator("tbody tr").count() == 10 and "113,806" in runs.inner_text()
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    assert "get_post_markdown" in page.locator("dialog[open]").last.inner_text()
    for key in ("Escape", "Escape"):
        page.keyboard.press(key)
    assert page.locator("dialog[open]").count() == 0 and row.locator(":focus").count() == 1


def test_a_link_or_printing_unfolds_a_long_table(visit, founding_build):
    page = visit(founding_build)
    table = page.locator("#section-explanation table")
    assert not table.is_visible()
    page.emulate_media(media="print")
    assert table.evaluate("table => table.checkVisibility()")
    page.emulate_media(media="screen")
    page.locator(".prose").get_by_role("link", name="6.2").click()
    assert "model calls" in page.locator("tr:has(:target)").inner_text() and table.is_visible()


@pytest.mark.parametrize("width", [1280, 390])
def test_a_link_to_a_number_marks_its_cell_with_the_heading_in_view(visit, founding_build, width):
    page = visit(founding_build, width)
    page.locator(".prose").get_by_role("link", name="6.2").click()
    marked = page.locator("td").evaluate_all(
        "all => all.filter(cell => getComputedStyle(cell).outlineStyle != 'none').map(cell => cell.innerText)"
    )
    cell = page.locator("td:has(:target)")
    assert marked == ["6.2"] and 0 < cell.bounding_box()["y"] < 800
    if width == 390:
        assert cell.evaluate("cell => getComputedStyle(cell, '::before').content") != "none"
    else:
        assert 0 <= page.locator("table:has(:target) th").first.bounding_box()["y"] < cell.bounding_box()["y"]


def test_the_first_printed_page_is_filled(visit, founding_build, tmp_path):
    ws.Study(ROOT / "data/windtunnel").build(tmp_path / "out")
    for build in (founding_build, tmp_path / "out"):
        pdf = visit(build).pdf(format="A4", page_ranges="1")
        words = subprocess.run(["pdftotext", "-bbox", "-", "-"], input=pdf, capture_output=True, check=True).stdout
        assert max(map(float, re.findall(rb'yMax="([\d.]+)"', words))) > 0.75 * A4_HEIGHT


def test_on_a_phone_figures_are_legible_and_a_list_of_runs_fits(visit, founding_build):
    page = visit(founding_build, 390)
    for image in page.locator("figure img").all():
        pixels_per_point = image.evaluate("image => image.width / (image.naturalWidth * 0.75)")
        assert SMALL_TEXT * pixels_per_point > 11
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.locator("#section-comparison button").first.click()
    assert page.locator("dialog[open]").evaluate(CLIPPED_NUMBERS) == []


def test_dark_mode_has_light_text_and_figures_on_white(visit, founding_build):
    page = visit(founding_build, color_scheme="dark")

    def brightness(selector, name):
        color = page.locator(selector).first.evaluate("(each, name) => getComputedStyle(each)[name]", name)
        return min(map(int, color.removeprefix("rgb(").removesuffix(")").split(",")))

    assert brightness("body", "backgroundColor") < 40 and brightness("td", "color") > 200
    assert brightness(".picture", "backgroundColor") == 255


def test_the_report_needs_no_other_file_and_keeps_names_as_text(visit, awkward_paper):
    page, requests = visit(awkward_paper / "out"), []
    page.on("request", lambda request: requests.append(request.url))
    page.reload()
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert page.evaluate("document.images.length > 1 && [...document.images].every(image => image.naturalWidth)")
    assert page.locator("script, b").count() == 0 and all(name in page.inner_text("body") for name in AWKWARD_NAMES)
