// Showing the place that the address names, and the clicks and keys that change it.

const KEY_MOVES = {
  ArrowLeft: -1, ArrowRight: 1, ArrowUp: -1, ArrowDown: 1,
  PageUp: -25, PageDown: 25, Home: -Infinity, End: Infinity,
};

let stepper;
let isOnARun = false;
let lastWork = Promise.resolve();

/** Clicks and keys take effect in their order, even while a run is still loading. */
function inTurn(work) {
  lastWork = lastWork.then(work).catch(showFailure);
}

function showFailure(error) {
  stepper = null;
  byId("steps").replaceChildren();
  byId("main").replaceChildren(notice("bad", `This cannot be shown. ${error.message}`));
}

function named(known, path) {
  if (known.has(path)) return known.get(path);
  throw new Error(`The page has nothing at “${path}”. It may have been moved or deleted.`);
}

function pageAt(place) {
  if (place.run && place.with) return comparePage([named(runAt, place.run), named(runAt, place.with)], place);
  if (place.run) return runPage(named(runAt, place.run), place);
  if (!place.study) return overviewPage(place);
  const study = named(studyAt, place.study);
  return study.kind === "blame" ? blamePage(study, place) : studyPage(study, place);
}

const isFiltered = (place) => [...Object.keys({ ...FILTERS, ...NARROWINGS }), "find", "sort", "list"].some((key) => place[key]);

async function show(place) {
  clearTimeout(addressRetry);
  setMenuOpen(false);
  const step = Number.parseInt(place.step, 10);
  if (stepper && stepper.place.run === place.run && stepper.place.with === place.with && step >= 0) {
    stepper.go(step);
    return;
  }
  byId("steps").hidden = byId("steps-title").hidden = !place.run;
  drawTree(place);
  const page = await pageAt({ ...place, step: step >= 0 ? step : undefined });
  ({ stepper } = page);
  byId("steps").hidden = byId("steps-title").hidden = !stepper;
  byId("steps").replaceChildren(element("div", page.steps));
  byId("main").replaceChildren(element("div", page.content));
  const scroll = history.state?.scroll;
  byId("main").scrollTop = 0;
  scrollTo(0, 0);
  stepper?.go(page.step);
  if (scroll) {
    byId("main").scrollTop = scroll.main;
    byId("tree").scrollTop = scroll.tree;
    scrollTo(0, scroll.window);
  } else if (isFiltered(place)) byId("episodes")?.scrollIntoView();
}

function openPlace(place, beforehand) {
  isOnARun = Boolean(place.run);
  inTurn(() => {
    beforehand?.();
    return show(place);
  });
}

function visit(place, address = addressOf(place)) {
  openPlace(place, () => {
    remember({ scroll: scrollPositions() });
    history.pushState(null, "", address);
  });
}

function setMenuOpen(isOpen) {
  byId("menu").ariaExpanded = isOpen;
}

// A browser follows a link some time after the click, and a key in between would reach the old place.
addEventListener("click", (event) => {
  const address = event.target.closest("a")?.getAttribute("href");
  if (!address || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  visit(placeAt(address), address);
});

addEventListener("keydown", (event) => {
  if (!isOnARun || !Object.hasOwn(KEY_MOVES, event.key)) return;
  if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey || byId("enlarged").open) return;
  const isSideways = event.key === "ArrowLeft" || event.key === "ArrowRight";
  if (event.target.closest("select") || (event.target.closest("pre") && !isSideways)) return;
  event.preventDefault();
  inTurn(() => stepper?.go(stepper.n + KEY_MOVES[event.key]));
});

addEventListener("hashchange", () => openPlace(placeAt(location.hash)));
byId("menu").onclick = () => setMenuOpen(byId("menu").ariaExpanded !== "true");
byId("enlarged").onclick = () => byId("enlarged").close();
byId("enlarged").onclose = () => byId("enlarged").replaceChildren();
document.title = `${index.title} · forkenv`;
history.scrollRestoration = "manual";
for (const [key, isOpen] of history.state?.unfolded ?? []) unfolded.set(key, isOpen);
linkRuns();
openPlace(placeAt(location.hash));
if (index.watch) followChanges();
