"""One MiniWoB++ page in the `playwright` driver's browser."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import attrs

from forkenv import ActionResult, Between, EditResponse, Verdict, hookimpl
from forkenv.kit import Size, suggest
from forkenv_miniwob.pages import html_folder, page_names
from forkenv_playwright.driver import Playwright

# The pages are made for people: a START cover, a score board, and ten seconds for each problem.
_START = """seed => {
    core.EPISODE_MAX_TIME = 2 ** 31 - 1;
    core.countdownTimer = core.startEpisode = () => {};
    document.body.removeEventListener("click", core.canvasDrawClick);
    for (const id of ["reward-display", "click-canvas"]) {
        document.getElementById(id).style.display = "none";
    }
    document.documentElement.style.overflow = "hidden";
    Math.seedrandom(seed);
    core.startEpisodeReal();
    window.isTheTask = true;
}"""
_INSTRUCTION = "() => { const said = core.getUtterance(); return said.utterance ?? said }"
# An agent that opens an easier page, or reloads this one, earns nothing there.
_OUTCOME = """() => !window.isTheTask ? null : {
    done: WOB_DONE_GLOBAL, reward: WOB_RAW_REWARD_GLOBAL, reason: WOB_REWARD_REASON ?? null,
}"""
# These reward how close the work comes, so the best of it may earn less than 1.
_GRADED_PAGES = (
    *("bisect-angle", "button-delay", "chase-circle", "circle-center", "draw-circle", "draw-line"),
    *("find-midpoint", "moving-items", "right-angle", "use-colorwheel", "use-colorwheel-2"),
)
_FULL_REWARD = 0.999  # Some pages add up fractions.


def _check_page(name: str) -> None:
    if name not in page_names():
        raise ValueError(f'MiniWoB++ has no page "{name}". {suggest(name, page_names())}')


@attrs.define(eq=False, kw_only=True)
class MiniWoB(Playwright):
    """The page draws a problem from the seed, words the instruction, and ends with a reward."""

    page: Annotated[str, _check_page] = "click-test"
    viewport: Size = (160, 210)
    seconds_per_action: Annotated[float, Between(0, 3600)] = 0.5
    partial_reward_passes: bool = False
    url: str | None = attrs.field(init=False, default=None)
    serve: Path | None = attrs.field(init=False, factory=html_folder)
    server: None = attrs.field(init=False, default=None)
    allow_hosts: tuple[str, ...] = attrs.field(init=False, default=())
    state_script: str | None = attrs.field(init=False, default=_OUTCOME)

    def __attrs_post_init__(self) -> None:
        self.url = f"miniwob/{self.page}.html"
        super().__attrs_post_init__()

    @hookimpl
    def reset(self, seed: int, workdir: Path, edit_response: EditResponse | None) -> str:  # type: ignore[override]
        # The page is loaded alike for every seed, which lets the next one be loaded ahead of time.
        super().reset(0, workdir, edit_response)
        self.run_script(_START, seed)
        return str(self.read(_INSTRUCTION))

    @hookimpl
    def act(self, action: Any, target: Any = None, hurried: bool = False) -> ActionResult:
        result = super().act(action, target, hurried)
        outcome = self.read(_OUTCOME)
        if not (outcome and outcome["done"]):
            return result
        return attrs.evolve(result, reward=float(outcome["reward"]), terminated=True)

    @hookimpl
    def evaluate(self) -> Verdict:
        outcome = self.read(_OUTCOME)
        if not (outcome and outcome["done"]):
            return Verdict(False, detail="the page has not ended its episode")
        reward = outcome["reward"]
        detail = f"the page's reward is {reward:g}. {outcome['reason'] or ''}".strip()
        is_lenient = self.partial_reward_passes or self.page in _GRADED_PAGES
        passed = reward > 0 if is_lenient else reward >= _FULL_REWARD
        return Verdict(passed, min(max(reward, 0), 1), detail)
