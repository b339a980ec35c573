"""The browser's `controls`, whose selectors must find the same element in another episode."""

import pytest

from support import write
from support.browser import Visit, browser_env, need_chromium

pytestmark = pytest.mark.slow
PAGE = """
    <meta charset="utf-8">
    <style>* { font-size: 10px; margin: 0 }</style>
    <button data-testid="save" id="save-button">Save</button>
    <button class="made-up primary is-active">Primary</button>
    <button class="made-up" title='Say "hi" \\ ]'>Quoted</button>
    <label><input type="radio" name="size" value="s">Small</label>
    <label><input type="radio" name="size" value="l">Large</label>
    <input type="range" aria-label="Volume">
    <input type="password" aria-label="Password" value="hunter2">
    <table></table>
    <div id="pager"><button>Older</button><button>Newer</button></div>
    <div id="host"></div>
    <iframe height="50" srcdoc="<button id=save-button name=inner
      onclick='top.custom = this.textContent'>Framed</button>"></iframe>
    <button style="position: fixed; top: 250px">Covered</button>
    <div style="position: fixed; top: 240px; height: 50px; width: 100%"></div>
    <button style="position: absolute; top: 900px">Below</button>
    <script>
      const random = () => Math.random().toFixed(8).slice(2);
      for (const one of document.querySelectorAll(".made-up")) {
        one.id = `b${random()}`;
        one.classList.replace("made-up", `css-${random()}`);
      }
      for (const name of ["ada", "bob", "cy"].sort(() => Math.random() - 0.5)) {
        document.querySelector("table").insertRow().innerHTML =
          `<td><a href="#/${name}">${name}</a><td><button>Delete ${name}</button>`;
      }
      host.attachShadow({ mode: "closed" }).innerHTML = "<button name=shadowed>Shadowed</button>";
    </script>
"""


def test_selectors_find_the_same_elements_under_other_ids_and_another_order(tmp_path):
    need_chromium()
    write(tmp_path / "site/index.html", PAGE)
    tables = {"environment": {"observe": ["controls"]}}
    with browser_env(tmp_path, tables, serve=str(tmp_path / "site")) as env:
        first = {one["name"]: one for one in env.reset(0)["controls"]}
        page = Visit(env, seed=3)
        second = {one["name"]: one for one in page.seen["controls"]}
        page.click(first["Framed"]["selector"])
        assert page.custom == "Framed"
    assert list(first) != list(second)
    selectors = {name: one["selector"] for name, one in first.items()}
    assert selectors == {name: one["selector"] for name, one in second.items()}
    assert selectors == {
        "Save": "[data-testid=save]",
        "Primary": "button.primary",
        "Quoted": r'button[title="Say \"hi\" \\ ]"]',
        "Small": 'input[name=size][value="s"]',
        "Large": 'input[name=size][value="l"]',
        "Volume": "input[aria-label=Volume]",
        "Password": "input[aria-label=Password]",
        **{name: f'a[href="#/{name}"]' for name in ("ada", "bob", "cy")},
        **{f"Delete {name}": f'tr:has(a[href="#/{name}"]) button' for name in ("ada", "bob", "cy")},
        "Older": "#pager > button:nth-of-type(1)",
        "Newer": "#pager > button:nth-of-type(2)",
        "Shadowed": "button[name=shadowed]",
        "Framed": "button[name=inner]",
    }
    assert (first["Volume"]["action"], first["Password"]["value"]) == (None, "")
