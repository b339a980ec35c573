"use strict";
// Recorded text only ever becomes text nodes. The address, #RUN/STEP, is the page's whole state.

const byId = (id) => document.getElementById(id);
const read = (id) => JSON.parse(byId(id).textContent);
const index = read("index");
const hasOverview = Boolean(index.batch) || index.runs.filter((run) => !run.parent).length > 1;
const unfolded = new Map();
let current = null;

function element(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

const link = (hash, ...children) => Object.assign(element("a", children), { href: `#${hash}` });
const card = (title, ...children) => element("section", element("h2", title), children);
const percent = (share) => `${(share * 100).toFixed(1)}%`;
const rounded = (value) => (typeof value === "number" ? Number(value.toPrecision(4)) : value);

function table(head, rows) {
  const row = (tag, cells) => element("tr", cells.map((cell) => element(tag, cell)));
  return element("table", row("th", head), rows.map((cells) => row("td", cells)));
}

function verdict({ result }) {
  if (!result) return ["unfinished", "faint", "○"];
  if (result.error) return ["error", "edit", "!"];
  if (result.passed === null) return ["no verdict", "faint", "○"];
  return result.passed ? ["passed", "good", "✓"] : ["failed", "bad", "✗"];
}

function drawTree() {
  const known = new Set(index.runs.map((run) => run.id));
  const children = new Map();
  index.runs.forEach((run, number) => {
    const parent = known.has(run.parent?.id) && run.parent.id !== run.id ? run.parent.id : null;
    if (!children.has(parent)) children.set(parent, []);
    children.get(parent).push(number);
  });
  const add = (number, depth) => {
    const run = index.runs[number];
    const [word, tone, sign] = verdict(run);
    const name = run.name === "." ? index.title : run.name.split("/").pop();
    const label = element("span.label", name === run.id ? `branch ${name.slice(-6)}` : name);
    const from = run.parent && element("small", `from ${run.parent.step}`);
    run.entry = link(number, depth ? "↳" : "", element(`b.${tone}`, sign), label, from);
    run.entry.title = `${run.name}: ${word}`;
    run.entry.style.paddingLeft = `${16 + 14 * Math.min(depth, 8)}px`;
    byId("tree").append(run.entry);
    const below = children.get(run.id) ?? [];
    children.delete(run.id);
    below.forEach((child) => add(child, depth + 1));
  };
  children.get(null)?.forEach((number) => add(number, 0));
}

function select(list, entry) {
  list.querySelector("[aria-current]")?.removeAttribute("aria-current");
  entry?.setAttribute("aria-current", "true");
  entry?.scrollIntoView({ block: "nearest" });
}

function showOverview() {
  const range = (value, interval) =>
    interval ? `${percent(value)} [${interval.map(percent).join(", ")}]` : "–";
  const { conditions = [], differences = [], episodes = [] } = index.batch ?? {};
  const rates = conditions.map((row) => [
    row.condition, row.episodes, row.passed, row.failed, row.errors, range(row.pass_rate, row.interval),
  ]);
  const pairs = differences.map((row) => [
    `${row.condition} − ${row.baseline}`, row.pairs, row.incomplete_pairs,
    range(row.difference, row.interval), rounded(row.p_value),
  ]);
  const errors = episodes.filter((row) => row.error).map((row) => [row.run_dir, row.error]);
  const runs = index.runs.map((run, number) => [
    link(number, run.name), run.task, run.condition ?? "control", run.seed,
    element(`span.${verdict(run)[1]}`, verdict(run)[0]), run.last, rounded(run.result?.reward),
  ]);
  const tables = [
    ["Pass rates", ["condition", "episodes", "passed", "failed", "errors", "pass rate [95%]"], rates],
    ["Paired differences", ["conditions", "pairs", "incomplete", "difference [95%]", "p"], pairs],
    ["Errors", ["episode", "error"], errors],
    ["Runs", ["run", "task", "condition", "seed", "verdict", "steps", "reward"], runs],
  ].filter(([, , rows]) => rows.length);
  byId("main").replaceChildren(
    element("header", element("h1", index.title)),
    ...tables.map(([title, head, rows]) => card(title, table(head, rows))),
  );
}

function openRun(number) {
  const run = index.runs[number];
  current = { number, run, ...read(`run-${number}`), at: 0 };
  const { steps } = current;
  // Each entry is a frame, named by what the agent did on seeing it.
  const entries = steps.map((step, at) => {
    const next = steps[at + 1];
    const words = next ? (next.asked ?? ["no action"]).join("; ") : `end: ${verdict(run)[0]}`;
    return link(
      `${number}/${step.n}`, element("span.number", step.n), element("span.label.mono", words),
      next?.refused && element("b.bad", "⊘"), (step.shown || next?.executed) && element("b.edit", "◆"),
    );
  });
  byId("steps").replaceChildren(element("div", entries));
  const slider = Object.assign(element("input"), { type: "range", min: 0, max: steps.length - 1 });
  slider.ariaLabel = "Step";
  slider.oninput = () => go(Number(slider.value));
  Object.assign(current, { entries, slider, counter: element("b"), body: element("div.columns") });
  const [word, tone] = verdict(run);
  const chips = [run.driver, `seed ${run.seed}`, run.condition].filter(Boolean);
  const parent = index.runs.findIndex((other) => other.id === run.parent?.id);
  const origin = run.parent && element(
    "p.faint", "Restored from ",
    parent < 0 ? run.parent.path : link(`${parent}/${run.parent.step}`, `step ${run.parent.step} of its parent`),
    ` (${run.proof})`,
  );
  byId("main").replaceChildren(element(
    "div",
    element("header", element("h1", run.task), element(`span.chip.${tone}`, word), chips.map((chip) => element("span.chip", chip))),
    element("p", run.instruction), origin, current.problem && element("p.bad", current.problem),
    element("div.scrubber", current.counter, slider), current.body,
  ));
}

function figure(source, next) {
  const shape = (tag, attributes) => {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, value));
    return node;
  };
  const image = Object.assign(element("img"), { alt: "The frame of this step" });
  const drawing = shape("svg", {});
  image.onload = () => {
    drawing.setAttribute("viewBox", `0 0 ${image.naturalWidth} ${image.naturalHeight}`);
    for (const path of next?.marks ?? []) {
      const [cx, cy] = path.at(-1);
      drawing.append(shape("polyline", { points: path.join(" ") }), shape("circle", { cx, cy, r: image.naturalWidth / 45 }));
    }
  };
  image.src = source;
  const done = next?.executed ?? next?.asked;
  return element("figure", image, drawing, done && element("figcaption", done.join("; ")));
}

function folded(name, openAtFirst, ...children) {
  const node = element("details", element("summary", name), element("pre", children));
  node.open = unfolded.get(name) ?? openAtFirst;
  node.firstChild.onclick = () => unfolded.set(name, !node.open);
  return node;
}

function observation(title, seen, other, next) {
  const texts = Object.entries(seen.texts).map(([name, number]) => {
    const text = current.texts[number];
    if (!other || other.texts[name] === number) return folded(name, !seen.picture, text);
    const theirs = new Set(current.texts[other.texts[name]]?.split("\n"));
    const lines = text.split("\n").map((line) => [theirs.has(line) ? line : element("mark", line), "\n"]);
    return folded(name, !seen.picture || text.length < 600, lines);
  });
  return card(title, seen.picture && figure(seen.picture, next), seen.problem && element("p.bad", seen.problem), texts);
}

function decision(next) {
  const { agent, model, text, thinking, usage, requests, ...others } = next.notes ?? {};
  return card(
    `Next action${model || agent ? ` · ${model ?? agent}` : ""}`,
    thinking && element("p.faint", thinking), text && element("p", text),
    (next.asked ?? ["no action"]).map((action) => element("p.mono", action)),
    next.executed && element("p.mono.edit", `executed: ${next.executed.join("; ")}`),
    next.refused?.map((why) => element("p.bad", `Refused: ${why}`)),
    next.reward ? element("p.faint", `Reward ${rounded(next.reward)}`) : null,
    usage && element("p.faint", `${usage.input_tokens} tokens in, ${usage.output_tokens} out`),
    Object.keys(others).length ? folded("notes", false, JSON.stringify(others, null, 2)) : null,
  );
}

function stateChanges(step) {
  const rows = step.changes?.map(([path, was, now]) =>
    element("p.mono", element("b", path), " ", element("del", was), was && now && " → ", element("ins", now)));
  const none = element("p.faint", step === current.steps[0] ? "The start." : "Nothing changed.");
  return card("State changes", rows ?? none, folded("whole state", false, current.texts[step.state]));
}

function ending({ result }) {
  return card(
    "Verdict",
    element("p", `Ended at step ${result.steps} (${result.reason}), with reward ${rounded(result.reward)}.`),
    result.error && element("p.bad", result.error),
    result.answer && element("p", `Answer: ${result.answer}`),
    result.checks.map((check) => element(
      "p", element(check.passed ? "b.good" : "b.bad", check.passed ? "✓ " : "✗ "), check.name,
      !check.passed && element("span.faint", `\n${check.detail}`))),
    Object.entries(result.measures).map(([name, value]) => element("p.mono", `${name} = ${JSON.stringify(value)}`)),
    result.never_fired.map((name) => element("p.edit", `“${name}” never fired.`)),
  );
}

function resuming(step) {
  if (step.stuck) return card("Resume", element("p.faint", step.stuck));
  const command = element("p.mono", current.run.command + step.n);
  const copy = element("button", "Copy");
  copy.onclick = async () => {
    getSelection().selectAllChildren(command);
    await navigator.clipboard.writeText(command.textContent);
    copy.textContent = "Copied";
  };
  return card("Resume from this step", command, copy);
}

function showStep(at) {
  const { run, steps, body } = current;
  const [step, next] = [steps[at], steps[at + 1]];
  if (!step) return;
  current.at = current.slider.value = at;
  current.counter.textContent = `Step ${step.n} of ${run.last}`;
  select(byId("steps"), current.entries[at]);
  const title = `${step.shown ? "True" : "Observation"}${step.unsettled ? " · taken unsettled" : ""}`;
  const shown = step.shown && observation("Shown to the agent", step.shown, step.true, next);
  shown?.classList.add("edited");
  const fired = step.fired && card("Interventions that fired", step.fired.map((name) => element("p.edit", `◆ ${name}`)));
  body.replaceChildren(
    element("div", element("div.pair", observation(title, step.true, step.shown, next), shown), fired),
    element("div", next && decision(next), "state" in step && stateChanges(step), run.result && ending(run), resuming(step)),
  );
  if (next?.true.picture) new Image().src = next.true.picture;
}

function go(at) {
  const step = current.steps[Math.max(0, Math.min(at, current.steps.length - 1))];
  showStep(current.steps.indexOf(step));
  history.replaceState(null, "", `#${current.number}/${step.n}`);
}

function route() {
  const [run, step] = location.hash.slice(1).split("/").map((part) => parseInt(part, 10));
  const number = run in index.runs ? run : hasOverview ? null : 0;
  byId("steps").hidden = byId("steps-title").hidden = number === null;
  select(byId("tree"), index.runs[number]?.entry);
  if (number === null) {
    current = null;
    return showOverview();
  }
  if (current?.number !== number) openRun(number);
  showStep(Math.max(0, current.steps.findIndex(({ n }) => n === step)));
}

addEventListener("keydown", (event) => {
  const moves = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1, PageUp: -25, PageDown: 25, Home: -Infinity, End: Infinity };
  if (!current?.steps.length || !(event.key in moves) || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  go(current.at + moves[event.key]);
});
addEventListener("hashchange", route);
document.title = `${index.title} · forkenv`;
drawTree();
route();
