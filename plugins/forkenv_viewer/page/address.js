// The address says what is shown, as in "#run=runs/shop&step=3". Such a set of keys is a place.
// Its keys: `run`, `step` and `with` (a second run); or `study`, and the episodes' filters and order.

function addressOf(place) {
  const given = Object.entries(place).filter(([, value]) => (value ?? "") !== "");
  return `#${String(new URLSearchParams(given)).replaceAll("%2F", "/")}`;
}

function placeAt(address) {
  // The first release gave a run's position in the list, as in "#2/5".
  const old = address.match(/^#(\d+)(?:\/(\d+))?$/);
  if (old) {
    const listed = runs.filter((run) => run.id && !run.outside);
    return { run: listed[old[1]]?.path ?? `number ${old[1]}`, step: old[2] };
  }
  const place = Object.fromEntries(new URLSearchParams(address.slice(1)));
  return place.run || place.study || place.list ? place : { ...homePlace(), ...place };
}

function homePlace() {
  if (studyAt.has(".")) return { study: "." };
  if (runAt.has(".")) return { run: "." };
  const roots = runs.filter((run) => !run.outside && (!run.from || run.from.outside));
  return roots.length === 1 && !index.studies.length ? { run: roots[0].path } : {};
}

const link = (place, ...children) => withProperties(element("a", children), { href: addressOf(place) });

/** What Back, and loading the page again, bring back beside the address. */
const remember = (more) => history.replaceState({ ...history.state, ...more }, "");
const scrollPositions = () => ({ main: byId("main").scrollTop, tree: byId("tree").scrollTop, window: scrollY });

let addressRetry;

/** A browser ignores changes of the address that come too fast, as a held key's do. */
function writeAddress(place) {
  clearTimeout(addressRetry);
  history.replaceState(history.state, "", addressOf(place));
  if (location.hash !== addressOf(place)) addressRetry = setTimeout(writeAddress, 1000, place);
}
