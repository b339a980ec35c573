"""What is particular to a browser's runs and a robot's."""

import pytest

from forkenv import from_config, play
from forkenv_viewer import write_page
from support import EXAMPLES, need, write
from support.browser import browser_env, need_chromium

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    need_chromium()
    out = tmp_path_factory.mktemp("shop") / "run"
    with from_config(EXAMPLES / "shop", condition="false-bargain", out=out) as env:
        env.reset(0)
        env.step({"type": "click_element", "selector": "#product-2 button"})
        env.step({"type": "click_element", "selector": "#product-12 button"})
    return write_page(out)


def test_an_edited_response_is_marked_and_stands_beside_the_true_one(tab, shop):
    tab.open(shop).shows("◆ edit_element (false-bargain #1)")
    assert tab.each("#steps a:has(.warn) .number") == ["0"]
    true, edited = tab.each(".response pre")
    assert ('"price">€89.00</p>' in true, "<s>€89.00</s> €19.00</p>" in edited) == (True, True)
    assert "Copper kettle" in true and len(edited) < 400


def test_an_edited_response_is_read_in_the_pages_own_encoding(tmp_path):
    need_chromium()
    write(tmp_path / "site/index.html", "").write_bytes(b"<meta charset=latin1><p id=a>Caf\xe9</p>")
    edit = {"type": "edit_element", "selector": "#a", "text": "Th\xe9"}
    with browser_env(tmp_path, {"interventions": [edit]}, serve=str(tmp_path / "site")) as env:
        env.reset(0)
    page = write_page(env.run_dir).read_text()
    assert "Caf\\u00e9" in page and "\\ufffd" not in page


def test_an_element_is_named_and_marked_on_the_screen_and_in_the_outline(tab, shop):
    name = 'button "Add Copper kettle"'
    tab.open(shop).shows(name, within=".tag")
    tab.shows(name, within=".target")
    tab.shows(f"1 click_element {name}", within="#steps")
    ((x, y),) = tab.each(".marks rect", "[node.x.baseVal.value, node.y.baseVal.value]")
    assert 400 < x < 440 and 250 < y < 290
    tab.press("ArrowRight")
    tab.shows('↓ button "Add Glass kettle", out of sight', within=".tag")


@pytest.fixture(scope="module")
def clocks(tmp_path_factory):
    """Two runs of a page whose only difference is in an element that is declared volatile."""
    need_chromium()
    folder = tmp_path_factory.mktemp("clocks")
    write(folder / "site/index.html", "<p id=luck></p><script>luck.append(Math.random())</script>")
    tables = {"environment": {"volatile": [{"selector": "#luck"}]}}
    with browser_env(folder, tables, serve=str(folder / "site")) as env:
        assert env.reset(1)["text"] != env.reset(2)["text"]
    return write_page(folder), env.run_dir.relative_to(folder)


def test_a_volatile_element_does_not_part_two_runs(tab, clocks):
    page, second = clocks
    tab.open(page, f"#run=run&with={second}").shows("These runs never part")


@pytest.fixture(scope="module")
def robot(tmp_path_factory):
    out = tmp_path_factory.mktemp("robot") / "run"
    goal = {"position": [-2.4, 0.0], "waypoints": [{"position": [-0.7, -0.85]}]}
    overrides = {"environment": {"options": {"goal": goal}}}
    with from_config(EXAMPLES / "robot", "round-the-wall", overrides, out=out) as env:
        assert play(env).passed
    return write_page(out)


def test_a_robot_has_a_map_and_its_pictures(tab, robot):
    tab.open(robot).press("End")
    tab.shows(
        "Step 5 of 5", "camera", "depth, bright is near", "the driver's own verdict — the robot"
    )
    assert tab.each(".ground .label") == ["0.4 m high", "ball", "waypoint 1", "goal"]
    centre = "[node.cx.baseVal.value, node.cy.baseVal.value]"
    stops, (waypoint, goal) = tab.each(".stop", centre), tab.each(".waypoint, .goal", centre)
    assert stops[2] == pytest.approx(waypoint, abs=15)
    assert stops[5] == pytest.approx(goal, abs=15)
    tab.wait_until(
        "[...document.images].filter((image) => image.naturalWidth === 224).length === 2"
    )
    assert len(tab.each(".change")) < 15
    assert not tab.evaluate(
        r"/\d{8}/.test(document.querySelector('section:has(> .action)').innerText)"
    )


@pytest.fixture(scope="module")
def sandboxed(tmp_path_factory):
    need("runsc")
    out = tmp_path_factory.mktemp("sandboxed") / "run"
    overrides = {"environment": {"machine": "gvisor"}}
    with from_config(EXAMPLES / "memory/notes.toml", None, overrides, out=out) as env:
        env.reset(0)
        env.step(env.task.actions[0])
    return write_page(out)


def test_a_run_names_its_machine(tab, sandboxed):
    tab.open(sandboxed).shows(
        "memory-computer in gvisor", 'ui.focus null → "draft"', "forkenv resume"
    )
    tab.wait_until("document.querySelector('figure circle')")
