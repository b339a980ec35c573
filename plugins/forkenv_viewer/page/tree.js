// The list of studies and runs, with each fork under its parent.

const MOST_IN_A_LIST = 60;

/** Only the study of the current place is open. Of a long list, the part near `current` is drawn. */
function drawTree(place) {
  const current = runAt.get(place.run);
  const lineage = current ? lineageOf(current) : [];
  const openStudy = place.study ?? lineage.findLast((run) => run.study)?.study;
  const entries = [];
  let currentEntry;

  const add = (entry, depth, isCurrent) => {
    entry.style.paddingLeft = `${16 + 14 * Math.min(depth, 8)}px`;
    entries.push(entry);
    if (isCurrent) currentEntry = entry;
  };
  const addRuns = (listed, depth, whole) => {
    const start = Math.max(0, listed.findIndex((run) => lineage.includes(run)) - MOST_IN_A_LIST / 2);
    const drawn = listed.length > MOST_IN_A_LIST ? listed.slice(start, start + MOST_IN_A_LIST) : listed;
    for (const run of drawn) {
      add(treeEntry(run, current), depth, run === current);
      const forks = run.forks.filter((fork) => !fork.study);
      if (forks.length) addRuns(forks, depth + 1, { study: run.study, list: "all" });
    }
    if (drawn.length < listed.length) add(link(whole, element("span.label.accent", `all ${counted(listed.length, "run")}`)), depth);
  };

  addRuns(runs.filter((run) => !run.study && !run.from), 0, { list: "all" });
  for (const study of index.studies) {
    const isOpen = study.path === openStudy;
    const size = element("small", `${study.kind}, ${episodesOf(study).length.toLocaleString("en")}`);
    const entry = link({ study: study.path }, element("b.sign.faint", isOpen ? "▾" : "▸"), element("b.label", studyName(study)), size);
    add(entry, 0, study.path === place.study);
    if (isOpen) addRuns(study.runs, 1, { study: study.path, list: "all" });
  }
  byId("tree").replaceChildren(...entries);
  markCurrent(byId("tree"), currentEntry);
}

function treeEntry(run, current) {
  const isNamedByOrigin = run.parent && run.name.startsWith(forkName(run));
  const remark = run.uncounted ?? (run.parent && !run.study && !isNamedByOrigin && forkName(run));
  const entry = link(
    { run: run.path }, signOf(run), element("span.label", breakable(run.name)),
    run.problems && run.status !== "damaged" && rowSign("warn", "!", "Its record is damaged"),
    remark && element("small", remark),
  );
  entry.title = `${run.path}: ${statusOf(run).word}`;
  if (run.task === current?.task) entry.dataset.path = run.path;
  return filled(entry, run.uncounted ? ["inherited"] : [], []);
}

/** Another run of the task opens at this step; a fork that began later, at its beginning. */
function keepStepInTree(n) {
  for (const entry of byId("tree").querySelectorAll("[data-path]")) {
    const run = runAt.get(entry.dataset.path);
    entry.href = addressOf({ run: run.path, step: Math.max(n, run.first ?? 0) });
  }
}
