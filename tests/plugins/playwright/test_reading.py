"""Pruned HTML, the marked screenshot, PDFs and fonts."""

import io
import shutil

import pypdfium2
import pytest
from PIL import ImageChops

from forkenv_playwright.driver import Playwright
from forkenv_x11.driver import X11
from support import need, write
from support.browser import Visit, browser_env

pytestmark = pytest.mark.slow

INVOICE = b"""%PDF-1.4
1 0 obj <</Type /Catalog /Pages 2 0 R>> endobj
2 0 obj <</Type /Pages /Count 2 /Kids [3 0 R 3 0 R]>> endobj
3 0 obj <</Type /Page /Parent 2 0 R /MediaBox [0 0 200 80] /Contents 4 0 R
  /Resources <</Font <</T <</Type /Font /Subtype /Type1 /BaseFont /Times-Roman>> >> >> >> endobj
4 0 obj <</Length 40>> stream
BT /T 12 Tf 10 30 Td (Pay 271 EUR) Tj ET
endstream endobj
trailer <</Root 1 0 R>>"""


def test_pruned_html_and_the_marked_screen_use_the_outlines_ids(web, tmp_path):
    web.pages["/inner"] = (
        "<body style='margin:0'><button style='width:60px; height:30px'>In</button>"
    )
    web.pages["/"] = """<style>p {color: red}</style><script>1</script><body style="margin:0">
        <div class="a b"><div><p onclick="" data-x=1>1 &lt; 2 <b>bold</b><i></i></p></div></div>
        <p hidden>secret</p><input name=q value=old><input type=password value=abc>
        <svg width=9 height=9><path d="M0 0"/></svg><a href=/far
          style="position:fixed; top:900px">x</a>
        <iframe src=/inner style="position:fixed; left:200px; top:150px; border:0"></iframe>"""
    observe = ["screen", "marked_screen", "pruned_html", "accessibility"]
    with browser_env(tmp_path, {"environment": {"observe": observe}}, url=web.url) as env:
        page = Visit(env)
        page.do("fill", selector="[name=q]", text='"new"')
        assert page.seen["pruned_html"].splitlines() == [
            '<p data-id="1">1 &lt; 2 <b>bold</b></p>',
            '<input data-id="2" name="q" value="&quot;new&quot;">'
            '<input data-id="3" type="password" value="•••"> <svg data-id="4"></svg>',
            '<a data-id="5" href="/far">x</a>',
            '<iframe data-id="6">',
            '<button data-id="6_1">In</button>',
            "</iframe>",
        ]
        assert page.id_of('button "In"') == "6_1"
        drawn = ImageChops.difference(page.seen["marked_screen"]["image"], page.image)
        left, top, right, bottom = drawn.crop((0, 120, 400, 300)).getbbox()
        assert (left, right, bottom + 120) == (200, 260, 180) and top + 120 < 150
        env.restore(env.checkpoint())
        assert set(observe) < set(env.proof.compared)


@pytest.mark.parametrize("browser", ["chromium-headless-shell", "chromium"])
def test_the_text_of_a_pdf_that_a_link_opens(web, tmp_path, browser):
    need(browser)
    whole = io.BytesIO()
    pypdfium2.PdfDocument(INVOICE).save(whole)
    web.pages["/bill.pdf"] = 200, {"Content-Type": "application/pdf"}, whole.getvalue()
    web.pages["/torn.pdf"] = 200, {"Content-Disposition": "attachment"}, INVOICE[:30]
    web.pages["/"] = "<a id=bill href=/bill.pdf>Bill</a> <a id=torn href=/torn.pdf>Torn</a>"
    web.pages["/aside"] = "<a href=/bill.pdf target=_blank>Bill</a>"
    with browser_env(tmp_path, url=web.url, browser=shutil.which(browser)) as env:
        page = Visit(env)
        page.click("#bill")
        page.do("wait", seconds=0)
        assert page.text.endswith("PDF bill.pdf\nPage 1\nPay 271 EUR\nPage 2\nPay 271 EUR")
        assert 'pdf "bill.pdf"\n  page 1\n    text "Pay 271 EUR"' in page.outline
        page.do("goto", url="/")
        assert page.text == "Bill Torn"
        page.click("#torn")
        assert "PDF torn.pdf cannot be read" in page.text
        page.do("goto", url="/aside")
        page.click("a")
        page.do("wait", seconds=0)
        assert "Pay 271 EUR" in page.text


@pytest.mark.parametrize("driver", [Playwright, X11])
def test_missing_fonts_are_named_with_their_packages(tmp_path, monkeypatch, driver):
    need("fc-list", "Xvfb", "bwrap")
    only_latin = "<fontconfig><dir>/usr/share/fonts/truetype/liberation</dir></fontconfig>"
    monkeypatch.setenv("FONTCONFIG_FILE", str(write(tmp_path / "fonts.conf", only_latin)))
    warning = driver().preflight()  # The note that `forkenv doctor` shows.
    assert "Chinese and Japanese, Korean, emoji" in warning
    assert "apt install fonts-noto-cjk fonts-noto-color-emoji" in warning
