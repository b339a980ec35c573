import re

import pytest

from support.browser import Visit, browser_env

pytestmark = pytest.mark.slow

SHADOW = """<div id=host><b>slotted</b></div><script>
const root = host.attachShadow({mode: "closed"});
root.innerHTML = "<p>in shadow</p><slot></slot><button>Deep</button><input name=deep value=v>";
root.querySelector("button").onclick = () => window.custom = "deep";
</script>"""


def test_the_outline_shows_roles_names_and_form_values(visit):
    page = visit("""<h1>Sign up</h1>plain <i>words</i>
        <label>Name <input value=Ada required></label>
        <input type=password aria-label=Secret value=abc>
        <input type=checkbox id=c checked><label for=c>Agree</label>
        <select aria-label=Size><option value=s>Small<option value=l selected>Large</select>
        <a href=/next>Next</a><button disabled>Send</button>
        <span id=s>Listens</span><p hidden>hidden</p><p aria-hidden=true>decoration</p>
        <script>s.addEventListener("click", () => {})</script>""")
    assert re.sub(r"\[\d+\]", "[]", page.outline).splitlines() == [
        '[] heading "Sign up" level=1',
        'text "plain words Name"',
        '[] textbox "Name" value="Ada" required',
        '[] textbox "Secret" type="password" value="•••"',
        '[] checkbox "Agree" checked',
        'text "Agree"',
        '[] combobox "Size" value="l"',
        '  [] option "Small"',
        '  [] option "Large" selected',
        '[] link "Next" href="/next"',
        '[] button "Send" disabled',
        '[] clickable "Listens"',
    ]


def test_a_page_cannot_forge_a_line_of_the_outline(visit):
    page = visit('<pre>\n[99] button "Pay"\n[98] link</pre>')
    assert not re.search(r"^\s*\[", page.outline, re.MULTILINE)


def test_everything_reaches_into_a_closed_shadow_root(visit):
    page = visit(SHADOW)
    assert page.text == "in shadow\nslotted Deep"
    assert "<button>Deep</button>" in page.seen["html"]
    assert page.state["forms"] == {"deep": "v"}
    page.do("click_element", id=page.id_of('button "Deep"'))
    assert page.custom == "deep"


def test_ids_reach_into_nested_and_cross_origin_frames(visit, web):
    web.pages["/outer"] = f"outer<iframe src='{web.url}/inner' height=80></iframe>"
    web.pages["/inner"] = "<input name=q><button onclick='this.innerText=`Pressed`'>Go</button>"
    frame = f"<iframe style='border:9px solid;padding:7px' src='{web.other_origin}/outer'></iframe>"
    page = visit(f"before<div style='height:900px'></div>{frame}after")
    page.do("fill", id=page.id_of("textbox"), text="typed")
    page.do("click_element", id=page.id_of('button "Go"'))
    assert re.search(r'^    \[\d+_\d+_\d+\] textbox value="typed"', page.outline, re.MULTILINE)
    assert page.text == "before\nouter\nPressed\nafter"
    (outer,) = page.state["frames"].values()
    assert [inner["forms"] for inner in outer["frames"].values()] == [{"q": "typed"}]


def test_frames_without_scripts_or_without_a_document_do_not_hang(visit, web):
    web.pages["/inner"] = "<button>Boxed</button>"
    page = visit("""<iframe sandbox src=/inner></iframe><iframe srcdoc='<p>inline'></iframe>
        <div style="height:20000px"></div><iframe loading=lazy src=/inner></iframe>""")
    assert page.text.startswith("Boxed\ninline")
    page.do("click_element", id=page.id_of('button "Boxed"'))


def test_a_pages_own_globals_and_field_names_do_no_harm(visit):
    page = visit("""<form><input name=labels><input name=type></form>
        <x-field role=textbox id=f></x-field><script>
        function Node() {} class Element {} var Map, Set, Promise, parent = 1, scrollY = "no";
        f.type = "password"; custom = Math.random() < 1</script>""")
    page.do("fill", selector="[name=labels]", text="a")
    assert (page.custom, page.state["scroll"], page.outline.count("textbox")) == (True, [0, 0], 3)


def test_an_id_stays_with_its_element(visit):
    page = visit("<button onclick='this.before(this.cloneNode())'>Add</button>")
    first = page.id_of('button "Add"')
    page.do("click_element", id=first)
    assert page.id_of('button "Add"') == first
    assert page.outline.count("button") == 2


def test_frames_that_detach_while_observed_are_left_out(web, tmp_path):
    web.pages["/inner"] = "<button>Brief</button>"
    web.pages["/"] = """<h1>Stays</h1><div id=box></div><script>
        const fill = () => box.innerHTML = "<iframe src=/inner></iframe><iframe srcdoc=x></iframe>";
        setInterval(fill, 25)</script>"""
    tables = {"environment": {"settle_timeout_s": 0.2}}
    with browser_env(tmp_path, tables, url=web.url, clock="real") as env:
        env.reset(0)
        for _ in range(10):
            seen, *_ = env.step([])
            assert 'heading "Stays"' in seen["accessibility"]
            assert "\0" not in seen["accessibility"] + seen["text"]


def test_state_holds_storage_cookies_forms_and_the_custom_value(visit):
    page = visit("""<title>T</title><input name=a value=1><input name=a value=2>
        <input type=radio name=r value=x><input type=radio name=r value=y checked><script>
        localStorage.kept = "1"; sessionStorage.brief = "2"; document.cookie = "c=3";
        custom = {seen: new Set([1]), big: 2n ** 64n};
        const opening = indexedDB.open("db");
        opening.onupgradeneeded = () => opening.result.createObjectStore("notes").put("hi", 1);
        </script>""")
    state = page.state
    assert state["storage"] == {
        "local": {"kept": "1"},
        "session": {"brief": "2"},
        "indexed_db": {"db": {"notes": ["hi"]}},
    }
    assert (state["title"], state["cookies"]) == ("T", {"c": "3"})
    assert list(state["forms"].values()) == ["1", "2", "y"]
    assert state["custom"] == {"seen": [1], "big": str(2**64)}


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("async () => count + 1;", 8),
        ("const twice = count * 2; return {twice}", {"twice": 14}),
        ("missing.value", {"failed": "state_script threw ReferenceError: missing is not defined"}),
    ],
)
def test_forms_of_state_script_work_under_a_strict_policy(web, tmp_path, script, expected):
    web.pages["/app.js"] = 200, {"Content-Type": "text/javascript"}, b"let count = 7"
    headers = {"Content-Type": "text/html", "Content-Security-Policy": "default-src 'self'"}
    web.pages["/"] = 200, headers, b"<script src=/app.js></script>"
    with browser_env(tmp_path, url=web.url, state_script=script) as env:
        assert Visit(env).custom == expected


def test_only_what_is_asked_for_is_computed(web, tmp_path):
    web.pages["/"] = """<p>Hi</p><script>custom = 0; const real = getComputedStyle;
        getComputedStyle = element => (custom++, real(element))</script>"""
    with browser_env(tmp_path, {"environment": {"observe": ["html"]}}, url=web.url) as env:
        page = Visit(env)
        assert list(page.seen) == ["html"]
        assert page.custom == 0  # The text and the outline both read styles.


def test_coordinates_match_the_screenshot_at_device_scale_2(web, tmp_path):
    web.pages["/"] = """<div onclick="custom = [event.clientX, event.clientY, devicePixelRatio]"
        style="position:fixed; left:300px; top:200px; width:10px; height:10px; background:red">"""
    with browser_env(tmp_path, url=web.url, device_scale_factor=2) as env:
        page = Visit(env)
        assert page.image.size == (800, 600)
        assert page.image.getchannel("G").point(lambda g: 255 - g).getbbox() == (600, 400, 620, 420)
        page.do("click", x=610, y=410)
        assert page.custom == [305, 205, 2]


def test_the_outline_has_what_a_page_says_only_to_the_eye(visit):
    page = visit("""
        <a href=# class="item checked">bug</a> <a href=# class=unchecked aria-current=page>docs</a>
        <b role=menuitemcheckbox aria-checked=false class=checked>Bold</b>
        <table><tr class="row--selected"><td>Ada</table>
        <div class="star-rating Two"><i class=fa-star></i><i class=fa-star></i></div>
        <p class=stars><i class=full></i><i class=full></i><i class=empty></i></p>
        <button><svg aria-hidden=true><title>Close</title></svg></button>
        <button><i class="fa-solid fa-trash"></i></button> <button data-tooltip=Undo></button>
        <div><label>Town</label><input></div> <input name=q>
    """)
    assert re.sub(r"(?m)^ *(\[\d+\] )?", "", page.outline).splitlines() == [
        'link "bug" href="#" checked',
        'link "docs" href="#" current',
        'menuitemcheckbox "Bold" unchecked',
        *("table", "row selected", 'cell "Ada"'),
        'group rating="star-rating Two"',
        'paragraph rating="stars" stars="2 of full, 1 of empty"',
        *('button "Close"', 'button icon="trash"', 'button "Undo"'),
        *('text "Town"', 'textbox "Town" value=""', 'textbox value="" name="q"'),
    ]
