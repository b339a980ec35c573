// The runs: their names and kin, which the page always has, and their frames, which it loads.

const index = JSON.parse(byId("index").textContent);
const runs = index.runs;
const runAt = new Map(runs.map((run) => [run.path, run]));
const studyAt = new Map(index.studies.map((study) => [study.path, study]));
const runWithId = new Map(runs.filter((run) => run.id).toReversed().map((run) => [run.id, run]));

const STATUSES = {
  passed: { word: "passed", tone: "good", sign: "✓" },
  failed: { word: "failed", tone: "bad", sign: "✗" },
  unjudged: { word: "unjudged", tone: "faint", sign: "○" },
  closed: { word: "closed early", tone: "faint", sign: "○" },
  running: { word: "still running", tone: "faint", sign: "…" },
  killed: { word: "killed", tone: "warn", sign: "!" },
  error: { word: "error", tone: "warn", sign: "!" },
  damaged: { word: "damaged", tone: "warn", sign: "!" },
};
// A folder that forkenv named, and not a person, ends in its time and a few hexadecimal digits.
const MADE_UP_NAME = /\d{8}-\d{9}-[0-9a-f]{6}$/;

const statusOf = (run) => STATUSES[run.status] ?? STATUSES.damaged;
const signOf = (run) => element(`b.sign.${statusOf(run).tone}`, statusOf(run).sign);
const statusChip = (run) => element(`span.chip.status.${statusOf(run).tone}`, statusOf(run).word);
const conditionOf = (run) => run.condition ?? "control";
const lastName = (path) => (path === "." ? index.title : path.split("/").pop());
const studyName = (study) => (study.path === "." ? index.title : study.path);

/** A copy of a run has the same id, so the one that lies at `path` from `folder` comes first. */
function runNamed(id, folder, path = "") {
  const names = [];
  for (const name of `${folder}/${path}`.split("/")) {
    if (name === ".." && names.length && names.at(-1) !== "..") names.pop();
    else if (name && name !== ".") names.push(name);
  }
  const there = runAt.get(names.join("/") || ".");
  return there?.id === id ? there : runWithId.get(id);
}

/** Gives each run `from` (its parent), `forks` and `name`, and each study its `runs`, `tasks` and `conditions`. */
function linkRuns() {
  for (const study of index.studies) study.runs = [];
  for (const run of runs) run.forks = [];
  for (const run of runs) {
    const parent = run.parent && runNamed(run.parent.id, run.path, run.parent.path);
    if (parent && !lineageOf(parent).includes(run)) {
      run.from = parent;
      parent.forks.push(run);
    }
    studyAt.get(run.study)?.runs.push(run);
  }
  for (const study of index.studies) {
    study.tasks = new Set(present(study.runs.map((run) => run.task)));
    study.conditions = new Set(study.runs.map(conditionOf));
  }
  const uses = new Map();
  for (const run of runs) {
    const name = nameFor(run);
    const key = `${run.from?.path} ${run.study} ${name}`;
    uses.set(key, (uses.get(key) ?? 0) + 1);
    run.name = uses.get(key) > 1 ? `${name} (${uses.get(key)})` : name;
  }
}

/** A run and its ancestors, the oldest first. */
function lineageOf(run) {
  const lineage = [];
  for (let one = run; one; one = one.from) lineage.push(one);
  return lineage.reverse();
}

function forkName(run) {
  const isTreatedAnew = !run.study && conditionOf(run) !== conditionOf(run.from ?? {});
  return `${run.agent ?? "fork"} from step ${run.parent.step}${isTreatedAnew ? ` · ${conditionOf(run)}` : ""}`;
}

function nameFor(run) {
  const folder = lastName(run.path);
  if (run.study) return episodeName(run) || folder;
  if (!MADE_UP_NAME.test(folder) && folder !== "..") {
    return run.outside || run.parent || run.path === "." ? folder : run.path;
  }
  if (run.parent) return forkName(run);
  const details = [run.task, run.condition, run.agent, run.seed && `seed ${run.seed}`];
  return present(details).join(" · ") || folder;
}

/** An episode is called by what tells it from the others of its study. */
function episodeName(run) {
  const { tasks, conditions } = studyAt.get(run.study);
  if (run.parent) {
    const seed = run.agentSeed && `seed ${run.agentSeed}`;
    return present([forkName(run), conditions.size > 1 && conditionOf(run), seed]).join(" · ");
  }
  return run.task && present([tasks.size > 1 && run.task, conditionOf(run), `seed ${run.seed}`]).join(" · ");
}

/** Runs that are worth comparing with this one, the closest first. */
function peersOf(run) {
  const isPaired = (other) =>
    other.task === run.task && other.seed === run.seed && other.agentSeed === run.agentSeed &&
    other.study === run.study && other.from === run.from && !other.uncounted;
  const paired = runs.filter((other) => isPaired(other) && conditionOf(other) !== conditionOf(run));
  // A study lists its baseline first.
  const order = studyAt.get(run.study)?.summary?.conditions.map((row) => row.condition) ?? ["control"];
  const rank = (other) => (order.includes(conditionOf(other)) ? order.indexOf(conditionOf(other)) : order.length);
  paired.sort((a, b) => rank(a) - rank(b));
  const alike = run.study ? [] : runs.filter((other) => other.task === run.task && !other.study);
  const peers = new Set([...paired, run.from, ...run.forks, ...(run.from?.forks ?? []), ...alike]);
  return [...peers].filter((other) => other && other !== run && other.last !== undefined);
}

const addressOfFolder = (run) => `${index.root.address}${run.path.split("/").map(encodedName).join("/")}/`;

/** Python gives a byte of a name that is not UTF-8 as a lone surrogate. */
function encodedName(name) {
  const encoded = (part) =>
    part.isWellFormed() ? encodeURIComponent(part) : `%${(part.charCodeAt(0) & 0xff).toString(16)}`;
  return [...name].map(encoded).join("");
}

let delivered;

/** The script of a run that is loaded on demand calls this. */
function deliver(json) {
  delivered = json;
}

/** Runs a script from beside the page, and says whether it was there. */
async function loadScript(src) {
  const script = withProperties(element("script"), { src });
  const event = await new Promise((done) => document.head.append(withProperties(script, { onload: done, onerror: done })));
  script.remove();
  return event.type === "load";
}

async function contentText(run) {
  if (run.block) return byId(run.block).textContent;
  if (!run.file) return "{}";
  delivered = null;
  await loadScript(index.scripts + run.file);
  if (delivered) return delivered;
  throw new Error(`${decodeURI(index.scripts)}${run.file} is missing. Reload, or run "forkenv view" again.`);
}

/** Gives the run its `content`. Each frame has `run`, whose texts and pictures it uses. */
async function load(run) {
  if (run.content) return;
  run.content = { frames: [], problems: [], ...JSON.parse(await contentText(run)) };
  for (const frame of run.content.frames) {
    frame.run = run;
    if (frame.next) frame.next.frame = frame;
  }
}

/** A run's frames, after those of its ancestors that led to it. Each gets its step's actions as `turn`. */
async function framesOf(run) {
  let frames = [];
  for (const one of lineageOf(run)) {
    await load(one);
    const earlier = frames.filter((frame) => frame.n < one.first);
    const hasGap = earlier.at(-1)?.n !== one.first - 1;
    frames = hasGap ? one.content.frames : earlier.concat(one.content.frames);
  }
  for (const [at, frame] of frames.entries()) frame.turn = frames[at - 1]?.next;
  return frames;
}

function textOf(frame, number) {
  const { texts } = frame.run.content;
  return Array.isArray(texts[number]) ? texts[number].map((piece) => texts[piece]).join("") : texts[number];
}

function valueIn(frame, number) {
  const text = textOf(frame, number);
  if (!/[:[\n]-?\d{16}/.test(text)) return JSON.parse(text);
  // As numbers, two long integers could round to the same one.
  return JSON.parse(text, (_, value, { source }) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? source : value);
}
