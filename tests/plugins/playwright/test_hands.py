"""Gestures that take time, text that arrives as typed, and widgets that hide their controls."""

from pathlib import Path

import pytest

from support import unavailable
from support.browser import SCRIPT, Visit, browser_env

pytestmark = pytest.mark.slow


def library(web, name):
    """A tag for one of Debian's JavaScript libraries."""
    path = Path("/usr/share/javascript", name)
    if not path.exists():
        unavailable(f"{path} is not installed")
    if name.endswith(".css"):
        return f"<style>{path.read_text()}</style>"
    web.pages[f"/{name}"] = 200, SCRIPT, path.read_bytes()
    return f"<script src=/{name}></script>"


@pytest.mark.parametrize("options", ["{}", "{forceFallback: true}", "{animation: 150, delay: 100}"])
def test_one_drag_reorders_a_sortable_list(visit, web, options):
    page = visit(f"""{library(web, "sortable/Sortable.js")}<body style="margin:0">
        <style>p {{height: 50px; margin: 0}}</style><div id=list><p>a<p>b<p>c<p>d</div>
        <script>Sortable.create(list, {options})</script>""")
    page.do("drag", path=[[50, 25], [50, 140]])
    assert page.text.split() == ["b", "c", "a", "d"]


GAME = """<canvas></canvas><script>const down = new Set(); custom = new Set();
    onkeydown = e => down.add(e.key); onkeyup = e => down.delete(e.key);
    onmousedown = () => down.add("mouse"); onmouseup = () => down.delete("mouse");
    (function frame() { down.forEach(one => custom.add(one)); requestAnimationFrame(frame) })()
    </script>"""
CODE = """<form id=boxes></form><script>boxes.innerHTML = "<input maxlength=1 size=1>".repeat(6);
    boxes.onkeyup = e => setTimeout(() => e.target.nextSibling?.focus(), 30);
    custom = () => [...boxes.elements].map(box => box.value).join("")</script>"""
TAPS = """<button>Tap</button><script>custom = []; let last = -1e9;
    ondblclick = () => custom.push("double");
    onclick = () => { custom.push(Date.now() - last < 400 ? "double" : "single");
      last = Date.now() }
    </script>"""


@pytest.mark.parametrize("clock", ["controlled", "real"])
def test_pages_that_poll_or_use_timers_get_each_gesture(web, tmp_path, clock):
    with browser_env(tmp_path, url=web.url, clock=clock, seconds_per_action=0.1) as env:
        web.pages["/"] = CODE
        page = Visit(env)
        page.do("fill", selector="input", text="204863")
        assert page.custom == "204863"
        web.pages["/"] = TAPS
        page = Visit(env)
        for _ in range(2):
            page.do("click", x=20, y=15)
        page.click("button")
        assert page.custom == ["single"] * 3
        web.pages["/"] = GAME
        page = Visit(env)
        page.do("key", keys="right")
        page.do("click", x=20, y=20)
        page.do("type", text="wd")
        assert page.custom == ["ArrowRight", "mouse", "w", "d"]


def test_fill_and_type_send_a_keys_events_in_any_script(visit):
    page = visit("""<input name=a value=old><script>custom = [];
        for (const type of ["mousedown", "keydown", "input", "keyup"])
          addEventListener(type, e =>
            e.isTrusted && custom.push(`${type} ${e.key ?? e.data ?? ""}`))
        </script>""")
    page.do("fill", selector="input", text="aЖ")
    page.do("type", text="中😀")
    typed = [f"{event} {key}" for key in "aЖ中😀" for event in ("keydown", "input", "keyup")]
    assert page.custom == ["mousedown ", *typed]
    assert page.state["forms"] == {"a": "aЖ中😀"}


def test_fill_sends_no_form_and_takes_any_length(visit):
    page = visit("""<textarea name=a onkeydown="if (event.key == 'Enter') custom = 'sent'">
        </textarea><input name=b value=old><input name=c type=number value=7>""")
    text = "word " * 2000 + "\n\tlast line"
    page.do("fill", selector="textarea", text=text)
    page.do("fill", selector="[name=b]", text="")
    page.do("fill", selector="[name=c]", text="-1.5")
    assert (page.state["forms"], page.custom) == ({"a": text, "b": "", "c": "-1.5"}, None)


@pytest.mark.parametrize("style", ["textarea", "contenteditable"])
def test_fill_replaces_the_code_in_codemirror_exactly(visit, web, style):
    parts = ["lib/codemirror.css", "lib/codemirror.js", "addon/edit/closebrackets.js"]
    page = visit(f"""{"".join(library(web, f"codemirror/{part}") for part in parts)}<body><script>
        const options = {{value: "old\\ntext", autoCloseBrackets: true, inputStyle: "{style}"}};
        const editor = CodeMirror(document.body, options); custom = () => editor.getValue()
        </script>""")
    targets = [{"selector": ".CodeMirror"}, {"selector": ".CodeMirror-code"}]
    for number, target in enumerate([*targets, {"id": page.id_of("textbox")}]):
        code = f"if (a) {{\n    print('é', [{number}\nreturn total"
        page.do("fill", text=code, **target)
        assert page.custom == code


def test_controls_that_are_hidden_behind_their_widgets_can_be_seen_and_used(visit):
    page = visit("""<label><input name=dark type=checkbox hidden><span>Dark mode</span></label>
        <p><input name=size id=s type=radio value=big style="visibility:hidden">
        <label for=s>Big</label>
        <div onclick="firstChild.checked ^= 1" style="position:relative"><input name=init
          type=checkbox aria-label=Init style="position:absolute; z-index:-1; opacity:0"><label
          style="display:block; height:30px">Initialise</label></div>
        <label><input name=news type=checkbox style="position:absolute; left:-999px">News</label>
        <label>Attach<input name=cv type=file hidden></label>""")
    for line in ('checkbox "Dark mode"', 'radio "Big"', 'checkbox "Init"', 'checkbox "News"'):
        page.do("click_element", id=page.id_of(f"{line} unchecked"))
        assert page.id_of(f"{line} checked")
    page.do("upload", id=page.id_of('button "Attach" type="file"'), files="cv.txt")
    expected = {"dark": True, "size": "big", "init": True, "news": True, "cv": ["cv.txt"]}
    assert page.state["forms"] == expected


@pytest.mark.parametrize(("header", "footer"), [(200, 0), (0, 200), (180, 60)])
def test_a_target_is_scrolled_clear_of_sticky_bars(visit, header, footer):
    page = visit(f"""<style>nav {{position: fixed; left: 0; right: 0; background: gray}}</style>
        <nav style="top:0; height:{header}px"></nav><nav style="bottom:0; height:{footer}px"></nav>
        <button style="margin:900px 0" onclick="custom = 'saved'">Save</button>""")
    page.click("button")
    assert page.custom == "saved"


def test_closed_shadow_roots_in_markup_are_reached(visit, web):
    widget = "<div><template shadowrootmode=closed><button>{}</button></template></div>".format
    web.pages["/inner"] = widget("Framed")
    later = widget("Later")
    page = visit(f"""{widget("First")}<p id=p onclick="p.setHTMLUnsafe('{later}')">More</p>""")
    page.click("#p")
    assert page.text == "First\nLater"
    page = visit("<iframe src=/inner></iframe>")
    page.do("click_element", id=page.id_of('button "Framed"'))


def test_a_field_that_is_read_only_until_it_is_clicked_can_be_filled(visit):
    page = visit("<input name=user readonly onfocus='readOnly = false'>")
    page.do("fill", selector="input", text="ada")
    assert page.state["forms"] == {"user": "ada"}


def test_a_page_can_write_and_read_the_clipboard(visit):
    page = visit("""<button id=copy onclick="navigator.clipboard.writeText('K-7')">Copy</button>
        <button id=paste onclick="navigator.clipboard.readText().then(t => custom = t)">Paste""")
    page.click("#copy")
    page.click("#paste")
    assert page.custom == page.state["clipboard"] == "K-7"


@pytest.mark.parametrize("link", ["#link", "#script", "#blob", "#empty"])
def test_a_new_tab_that_gets_no_page_is_closed(visit, web, link):
    web.pages["/a.zip"] = 200, {"Content-Type": "application/zip"}, b"PK" * 500_000
    web.pages["/nothing"] = 204, {}, b""
    page = visit("""<a id=link href=/a.zip target=_blank>a</a>
        <a id=script onclick="window.open('/a.zip')">b</a>
        <a id=empty href=/nothing target=_blank>c</a>
        <a id=blob onclick="window.open(made)">d</a><script>
        made = URL.createObjectURL(new Blob([new Uint8Array(1e6)], {type: "application/zip"}))
        </script>""")
    downloads = page.click(link).get("downloads", [])
    assert [one.get("bytes") for one in downloads] == ([] if link == "#empty" else [1_000_000])
    assert (len(page.facts["tabs"]), page.text, page.settling) == (1, "a b c d", "quiet")
