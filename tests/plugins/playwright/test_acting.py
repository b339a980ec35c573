import hashlib

import pytest

from forkenv import InvalidAction

pytestmark = pytest.mark.slow


def test_pointer_events_arrive_as_a_person_would_send_them(visit):
    page = visit("""<body style="height:3000px"><script>custom = [];
        for (const type of ["click", "dblclick", "contextmenu"])
          addEventListener(type, e => custom.push([type, e.clientX, e.isTrusted, e.shiftKey]))
        </script>""")
    page.do("click", x=20, y=30, count=2)
    page.do("key_down", keys="shift")
    page.do("click", x=40, y=30, button="right")
    page.do("key_up", keys="shift")
    page.do("scroll", dy=3, x=50, y=50)
    assert page.custom == [
        *[["click", 20, True, False]] * 2,
        ["dblclick", 20, True, False],
        ["contextmenu", 40, True, True],
    ]
    assert page.state["scroll"] == [0, 300]


def test_a_drop_down_list_can_be_used_with_the_pointer_alone(visit):
    page = visit("""<select name=s onchange="custom = this.value" style="margin:10px">
        <option>Apple<option>Pear<option>Plum</select>""")
    page.do("click", x=40, y=28)
    page.do("click", x=50, y=74)
    assert page.custom == "Pear"


def test_drag_and_drop(visit):
    page = visit("""<body style="margin:0"><div draggable=true style="height:50px">drag</div>
        <div style="height:90px" ondragover="return false" ondrop="custom = 'dropped'"></div>""")
    page.do("drag", path=[[10, 10], [60, 100]])
    assert page.custom == "dropped"


def test_typing_and_chords(visit):
    page = visit("<input name=a autofocus><textarea name=b></textarea>")
    page.do("type", text="old")
    page.do("key", keys="ctrl+a")
    page.do("type", text="<é> 中😀\tone\ntwo")
    for keys in ("backspace", "shift+a", "shift+1", "?", "ß", "space", "f5", "menu"):
        page.do("key", keys=keys)
    assert page.state["forms"] == {"a": "<é> 中😀", "b": "one\ntwA!?ß "}


def test_the_clipboard_works_and_does_not_outlast_its_episode(visit):
    page = visit("<input name=a autofocus value=word>")
    for keys in ("ctrl+a", "ctrl+x", "ctrl+v", "ctrl+v"):
        page.do("key", keys=keys)
    assert page.state["forms"] == {"a": "wordword"}
    page = visit("<input name=a autofocus>")
    page.do("key", keys="ctrl+v")
    assert page.state["forms"] == {"a": ""}


def test_fill_select_and_hover(visit):
    page = visit("""<input name=t value=old oninput="custom = this.value"><input name=d type=date>
        <div id=e contenteditable>x</div><style>#menu:hover::after {content: ""; display: block;
        height: 200px; background: red}</style>
        <select name=one><option value=a>Apple<option value=p>Pear</select>
        <select name=many multiple><option>x<option>y<option>z</select><div id=menu>Menu</div>""")
    text = "'); alert(1); //</script>"
    page.do("fill", selector="[name=t]", text=text)
    page.do("fill", selector="[name=d]", text="2026-02-03")
    page.do("fill", selector="#e", text="rich")
    page.do("select", id=page.id_of("combobox"), value="Pear")
    page.do("select", selector="[name=many]", value=["x", "z"])
    page.do("hover", selector="#menu")
    expected = {"t": text, "d": "2026-02-03", "e": "rich", "one": "p", "many": ["x", "z"]}
    assert (page.state["forms"], page.custom) == (expected, text)
    assert page.image.getpixel((100, 250)) == (255, 0, 0)


def test_a_covered_element_is_refused_and_the_cover_is_named(visit):
    page = visit("""<button id=buy onclick="custom = 'bought'">Buy</button>
        <div id=consent class=banner style="position:fixed; inset:0">We use cookies</div>""")
    error = page.refused("click_element", selector="#buy")
    assert error == """selector '#buy' is covered by <div#consent.banner> "We use cookies\""""
    assert page.custom is None


def test_a_cover_over_a_frame_is_named_too(visit):
    page = visit("""<iframe srcdoc="<button>In</button>"></iframe>
        <div id=veil style="position:fixed; inset:0"></div>""")
    assert "covered by <div#veil>" in page.refused("click_element", id=page.id_of("button"))


def test_partly_covered_wrapped_and_label_backed_elements_are_reached(visit):
    page = visit("""<button id=b style="width:200px" onclick="custom = 1">Wide</button>
        <div style="position:fixed; left:80px; top:0; width:300px; height:40px"></div>
        <p><input type=checkbox id=c hidden><label for=c>Styled</label>""")
    page.click("#b")
    page.click("#c")
    assert (page.custom, page.state["forms"]) == (1, {"c": True})


def test_what_cannot_be_done_is_refused_with_the_reason(visit):
    page = visit("""<button id=off disabled>x</button><button id=gone hidden>x</button>
        <p id=p>Hi</p><input id=ro readonly><input id=n type=number>
        <select id=s><option>a</select>""")
    for reason, kind, fields in [
        ("is disabled", "click_element", {"selector": "#off"}),
        ("is not visible", "click_element", {"selector": "#gone"}),
        ("matches no element", "hover", {"selector": "#none"}),
        ("is not a CSS selector", "click_element", {"selector": "text=x >> nth=0"}),
        ("is not on this page", "click_element", {"id": 999}),
        ("is not on this page", "click_element", {"id": "1); alert(1"}),
        ("use the select action", "fill", {"selector": "#s", "text": "a"}),
        ("takes no text", "fill", {"selector": "#p", "text": "a"}),
        ("is read-only", "fill", {"selector": "#ro", "text": "a"}),
        ("does not take 'a'", "fill", {"selector": "#n", "text": "a"}),
        ('has no option "b"; it has ["a"]', "select", {"selector": "#s", "value": "b"}),
        ("no earlier page", "back", {}),
        ("no later page", "forward", {}),
        ("no dialog is open", "answer_dialog", {}),
        ("no tab 1", "switch_tab", {"index": 1}),
        ("last tab", "close_tab", {}),
    ]:
        assert reason in page.refused(kind, **fields)
    with pytest.raises(InvalidAction, match="either id or selector"):
        page.env.step({"type": "hover"})


def test_goto_back_and_forward(visit, web):
    web.pages["/two"] = "<form action=/three method=post><input name=q><button>Go</button></form>"
    web.pages["/three"] = "third"
    page = visit("first")
    page.do("goto", url="two")
    page.click("button")
    assert (page.text, page.facts["url"]) == ("third", f"{web.url}/three")
    page.do("back")
    page.do("back")
    assert page.text == "first"
    page.do("forward")
    assert page.facts["url"] == f"{web.url}/two"


def test_a_new_tab_is_noticed_and_comes_to_the_front(visit, web):
    web.pages["/help"] = "<title>Help</title><button onclick='window.close()'>Close</button>"
    page = visit("""<title>Home</title><a href=/help target=_blank>Help</a>
        <button onclick="window.open('/help')">Pop</button>""")
    assert page.click("a")["new_tabs"] == [1]
    assert [tab["title"] for tab in page.facts["tabs"]] == ["Home", "Help"]
    assert (page.facts["active_tab"], page.text) == (1, "Close")
    page.do("switch_tab", index=0)
    page.click("button")
    assert page.facts["active_tab"] == 2
    page.click("button")
    assert (len(page.facts["tabs"]), page.facts["title"]) == (2, "Home")
    page.do("close_tab", index=1)
    page.do("new_tab", url="/help")
    page.do("close_tab")
    assert [tab["title"] for tab in page.facts["tabs"]] == ["Home"]


def test_a_page_that_closes_the_last_tab_leaves_a_blank_one(visit):
    page = visit("<button onclick='window.close()'>Close</button>")
    page.click("button")
    page.do("wait", seconds=0)
    assert page.facts["url"] == "about:blank"


@pytest.mark.parametrize("link", ["#attachment", "#named", "#blob"])
def test_a_download_is_reported_once(visit, web, link):
    web.pages["/get"] = 200, {"Content-Disposition": "attachment; filename=r.txt"}, b"report"
    web.pages["/r"] = 200, {"Content-Type": "text/plain"}, b"report"
    page = visit("""<a id=attachment href=/get>a</a> <a id=named href=/r download=r.txt>b</a>
        <a id=blob download=r.txt>c</a>
        <script>blob.href = URL.createObjectURL(new Blob(["report"]))</script>""")
    expected = {"name": "r.txt", "bytes": 6, "sha256": hashlib.sha256(b"report").hexdigest()}
    assert page.click(link)["downloads"] == [expected]
    assert page.facts["download"] == expected
    page.do("move", x=1, y=1)
    assert (page.facts["download"], page.state["downloads"]) == (None, [expected])


def test_offered_files_can_be_uploaded_and_no_others(visit):
    page = visit("""<input type=file id=f multiple hidden
        onchange="this.files[0].text().then(text => custom = text)">
        <button onclick="f.click()">Attach</button>""")
    page.do("upload", selector="#f", files=["cv.txt", "photo.txt"])
    assert (page.state["forms"], page.custom) == ({"f": ["cv.txt", "photo.txt"]}, "the cv.txt")
    page.do("upload", selector="button", files="photo.txt")
    secret = page.env.run_dir.parents[2] / "secret.txt"
    for name in ("secret.txt", "../secret.txt", str(secret)):
        assert "no such file is offered" in page.refused("upload", selector="#f", files=name)
    assert page.state["forms"] == {"f": ["photo.txt"]}


def test_an_agent_reaches_no_file_and_runs_no_code(visit, web, tmp_path):
    (tmp_path / "private.txt").write_text("private words")
    file = (tmp_path / "private.txt").as_uri()
    web.pages["/hop"] = 302, {"Location": file}, b""
    page = visit(f"<a href='{file}'>link</a><iframe src='{file}'></iframe>")
    code = ["javascript:custom=1", "data:text/html,<script>custom=1</script>"]
    for url in [file, f" {file.upper()}", f"view-source:{file}", "chrome://version", *code]:
        for kind in ("goto", "new_tab"):
            assert "only http and https" in page.refused(kind, url=url)
    page.attempt("click_element", selector="a")
    assert "private words" not in page.text
    assert "ERR_UNSAFE_REDIRECT" in page.refused("goto", url=f"{web.url}/hop")
    assert "private words" not in page.text
