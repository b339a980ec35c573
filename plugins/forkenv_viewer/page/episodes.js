// A table of runs that can be filtered and sorted. The address keeps both.

const ROWS_AT_FIRST = 100;

/** How a batch counts a run, which holds even if the run was damaged later. */
const countedAs = (run) => run.uncounted ?? run.counted ?? run.status;

const FILTERS = { task: (run) => run.task, condition: conditionOf, status: countedAs };

// What a count's link adds, so that it opens just the episodes that were counted. Each can be taken off.
const NARROWINGS = {
  only: { test: (run) => !run.uncounted, words: () => "that count" },
  idle: { test: (run, name) => run.neverFired?.includes(name), words: (name) => `where “${name}” never fired` },
  has: { test: (run, name) => isNumeric(run.measures?.[name]), words: (name) => `with a value of ${name}` },
  like: { test: (run, path) => run.cause === runAt.get(path)?.cause, words: () => "with this very error" },
};

const isNumeric = (value) => typeof value === "number" || typeof value === "boolean";

function episodeColumns(listed) {
  const measures = new Set(listed.flatMap((run) => Object.keys(run.measures ?? {})));
  const has = (key) => listed.some((run) => run[key] !== undefined);
  return new Map(present([
    { name: "run", value: (run) => run.name, cell: (run) => link({ run: run.path }, breakable(run.name)) },
    { name: "task", value: (run) => run.task },
    { name: "condition", value: conditionOf, cell: (run) => breakable(conditionOf(run)) },
    { name: "seed", value: (run) => run.seed },
    has("agentSeed") && { name: "agent's seed", value: (run) => run.agentSeed },
    new Set(listed.map((run) => run.agent)).size > 1 && { name: "agent", value: (run) => run.agent },
    { name: "verdict", value: countedAs, cell: verdictCell },
    { name: "steps", value: (run) => run.last },
    { name: "reward", value: (run) => run.reward },
    [...measures].map((name) => ({ name, key: `measure.${name}`, value: (run) => run.measures?.[name] })),
  ]).map((column) => [column.key ?? column.name, column]));
}

function verdictCell(run) {
  const remarks = [run.uncounted, run.problems && run.status !== "damaged" && "damaged record", run.neverFired && "never fired"];
  return [
    element(`span.${statusOf(run).tone}`, statusOf(run).word),
    present(remarks).map((remark) => element("span.chip.warn", remark)),
  ];
}

const naturalOrder = new Intl.Collator("en", { numeric: true }).compare;

/** `order` is a column's key, after a "-" for descending. Missing values go last. */
function sortedRuns(listed, columns, order = "") {
  const column = columns.get(order.replace(/^-/, ""));
  if (!column) return listed;
  const direction = order.startsWith("-") ? -1 : 1;
  const isKnown = (run) => (column.value(run) ?? null) !== null;
  const compare = (left, right) =>
    typeof left === "number" && typeof right === "number" ? left - right : naturalOrder(inWords(left), inWords(right));
  const known = listed.filter(isKnown).sort((a, b) => direction * compare(column.value(a), column.value(b)));
  return known.concat(listed.filter((run) => !isKnown(run)));
}

function matches(run, place) {
  const words = [run.path, run.name, run.cause].join(" ").toLowerCase();
  return (
    Object.entries(FILTERS).every(([key, value]) => !place[key] || value(run) === place[key]) &&
    Object.entries(NARROWINGS).every(([key, { test }]) => !place[key] || test(run, place[key])) &&
    words.includes((place.find ?? "").toLowerCase())
  );
}

function episodesCard(title, listed, placeAtFirst) {
  const place = { ...placeAtFirst };
  const columns = episodeColumns(listed);
  const [results, count] = [element("div"), element("span.faint")];
  const change = (key, value) => {
    place[key] = value;
    writeAddress(place);
    drawUpTo(ROWS_AT_FIRST);
  };
  const drawUpTo = (rows) => {
    remember({ rows });
    draw(rows);
  };
  const heading = ([key, { name }]) => {
    const arrow = { [key]: " ↑", [`-${key}`]: " ↓" }[place.sort] ?? "";
    const sort = () => {
      change("sort", place.sort === key ? `-${key}` : key);
      results.querySelectorAll("button.sort")[[...columns.keys()].indexOf(key)].focus({ preventScroll: true });
    };
    return filled(button(name + arrow, sort), ["sort"], []);
  };
  const cell = (run, column) => column.cell?.(run) ?? inWords(column.value(run) ?? "–");
  const row = (run) => [...[...columns.values()].map((column) => cell(run, column)), compareLink(run)];
  const draw = (limit) => {
    const chosen = sortedRuns(listed.filter((run) => matches(run, place)), columns, place.sort);
    count.textContent = `${chosen.length.toLocaleString("en")} of ${listed.length.toLocaleString("en")}`;
    results.replaceChildren(table([...[...columns].map(heading), ""], chosen.slice(0, limit).map(row)));
    if (chosen.length > limit) results.append(button("Show more", () => drawUpTo(limit * 5)));
  };
  const menus = Object.entries(FILTERS).map(([key, value]) => {
    const options = [...new Set(present([listed.map(value), place[key]]))].map((option) => [option, option]);
    return menu(key, [["", `any ${key}`], ...options], place[key], (option) => change(key, option));
  });
  const find = withProperties(element("input"), { type: "search", placeholder: "Name or error", value: place.find ?? "" });
  find.oninput = () => change("find", find.value);
  const narrowings = Object.entries(NARROWINGS).map(([key, { words }]) =>
    place[key] && link({ ...place, [key]: null }, `${words(place[key])} ✕`));
  draw(history.state?.rows ?? ROWS_AT_FIRST);
  return withProperties(card(title, element("p.controls", menus, find, narrowings, count), results), { id: "episodes" });
}

function compareLink(run) {
  const [peer] = run.last === undefined || !(run.study || run.from) ? [] : peersOf(run);
  return peer && withProperties(link({ run: run.path, with: peer.path }, "compare"), { title: `Compare with ${peer.name}` });
}
