// One run, step by step.

const MOST_FORKS_LISTED = 3;
const PROOF_LEVELS = {
  verified: "The state, and all else that was compared, matched.",
  state_only: "The state matched, but pixels differed.",
  partial: "What could be read matched, but a part of the state could not be read.",
  screen_only: "What was observed matched. There was no state to compare.",
  unverified: "Nothing was compared.",
};

async function runPage(run, place) {
  const frames = await framesOf(run);
  const heading = [runHeader(run), runNotices(run), verdictCard(run)];
  if (!frames.length) return { content: heading };
  const first = frames[0].n;
  const forksAt = Map.groupBy(forksAlong(run), (fork) => fork.parent.step);
  const blamed = index.studies.filter((study) => study.blame && examinedBy(study) === run);
  const here = { run: run.path };
  const rows = frames.map((frame) => runRow(here, run, frame, blamed));
  const draw = (n) => stepBody(run, frames, n - first, forksAt.get(n) ?? []);
  const stepper = new Stepper({ place: here, first, rows, draw });
  return {
    content: [heading, blamed.map(blameNotice), stepper.controls(compareMenu(run, () => stepper.n)), stepper.body],
    steps: rows.map((row, at) => [row, forkRows(forksAt.get(first + at) ?? [], here)]),
    stepper,
    step: place.step ?? run.first,
  };
}

/** The run's own forks, and those that left its ancestors before it did. */
function forksAlong(run) {
  const lineage = lineageOf(run);
  return lineage.flatMap((one, at) => {
    const end = Math.min(...lineage.slice(at + 1).map((later) => later.first));
    return one.forks.filter((fork) => !lineage.includes(fork) && fork.parent.step <= end);
  });
}

function factsOf(run) {
  return present([
    run.content.driver,
    run.content.machine && `in ${run.content.machine}`,
    run.agent && `agent ${run.agent}`,
    run.seed && `seed ${run.seed}`,
    run.agentSeed && `agent's seed ${run.agentSeed}`,
    run.condition,
  ]);
}

function runHeader(run) {
  const study = studyAt.get(run.study);
  return [
    element("p.crumbs", study && [link({ study: study.path }, studyName(study)), " / "], run.name),
    element("header", element("h1", run.task ?? run.name), statusChip(run), factsOf(run).map(chip)),
    run.content.instruction && element("p.instruction", run.content.instruction),
    run.content.trueInstruction && element("p.warn", "◆ The true instruction: ", run.content.trueInstruction),
    run.content.actors?.map(actorLines),
    run.parent && originLine(run),
  ];
}

const actorLines = ({ name, own, told }) => [
  element("p.actor", element("b", name), own && `: ${own}`),
  told !== null && element("p.warn", `◆ ${name} was told: `, told),
];

function originLine(run) {
  const { step, path } = run.parent;
  const where = run.from
    ? link({ run: run.from.path, step }, `step ${step} of its parent`)
    : `step ${step} of ${path}, which is gone`;
  const { proof } = run.content;
  const line = ["Restored from ", where, proof && [" ", proofChip(proof)]];
  if (!proof) return element("p.faint.origin", line);
  const parts = () => proof.replace(/^\w+: /, "").split("; ").map((part) => element("p.note", part));
  return element("div.origin", folded("proof", line, false, parts));
}

/** A proof's text begins with its level. */
function proofChip(proof) {
  const [level] = proof.match(/^\w*/);
  const chip = element(`span.chip.proof.${level === "verified" ? "good" : "warn"}`, level);
  return withProperties(chip, { title: PROOF_LEVELS[level] ?? "" });
}

function compareMenu(run, currentStep, other) {
  const peers = peersOf(run).slice(0, 200);
  if (other && !peers.includes(other)) peers.unshift(other);
  if (!peers.length) return null;
  const label = (peer) => `${peer === run.from ? "its parent, " : ""}${peer.name} ${statusOf(peer).sign}`;
  const options = [["", other ? "Stop comparing" : "Compare with…"], ...peers.map((peer) => [peer.path, label(peer)])];
  const choose = (path) => visit(path ? { run: run.path, with: path } : { run: run.path, step: currentStep() });
  return menu("Compare with", options, other?.path, choose);
}

const actorsWords = (turn) => present([turn.actor, shortActionWords(turn)]).join(": ");
const turnWords = (frame) => (frame.turn ? actorsWords(frame.turn) : frame.n ? "restored" : "start");
const wasTreated = (frame) => Boolean(frame?.fired || frame?.turn?.executed);

/** Step N is the Nth action and what came of it, as in every command. */
function runRow(place, run, frame, blamed) {
  const row = stepRow(
    place, frame.n,
    element("span.label.mono", turnWords(frame)),
    !frame.next && element("small", `end: ${statusOf(run).word}`),
    blamed.some(({ blame }) => blame.step === frame.n) && rowSign("bad", "▼", "This step lost the run"),
    frame.turn?.refused && rowSign("bad", "⊘", "Refused"),
    frame.settling === "timed out" && rowSign("warn", "◷", "It did not settle in time"),
    wasTreated(frame) && rowSign("warn", "◆", "An intervention fired"),
  );
  return filled(row, frame.run === run ? [] : ["inherited"], []);
}

function forkRows(forks, place) {
  if (forks.length > MOST_FORKS_LISTED) {
    return filled(link({ ...place, step: forks[0].parent.step }, `↳ ${counted(forks.length, "fork")}`), ["fork"], []);
  }
  const row = (fork) => link({ run: fork.path, step: fork.first }, "↳", signOf(fork), element("span.label", fork.name));
  return forks.map((fork) => filled(row(fork), ["fork"], []));
}

function forksCard(run, forks) {
  const line = (fork) => element(
    "p.fork", signOf(fork), link({ run: fork.path, step: fork.first }, fork.name),
    link({ run: fork.path, with: run.path }, "compare"),
  );
  const [listed, rest] = [forks.slice(0, 8), forks.slice(8)];
  const more = rest.length > 0 && folded("forks", `${rest.length} more`, false, () => rest.map(line));
  return forks.length > 0 && card("Forks from this step", listed.map(line), more);
}

function worldCards(frames, frame, before) {
  if (frame.run.content.driver === "harness") return conversationCards(frame, before);
  if (!hasMap(frame)) return observationCards(frame);
  const map = card("Map", robotMap([{ frames, now: frame }]));
  const fitsBeside = frame.true.pictures && !frame.shown;
  return element(fitsBeside ? "div.beside-map" : "div", map, observationCards(frame));
}

function stepBody(run, frames, at, forks) {
  const [before, frame, after] = [frames[at - 1], frames[at], frames[at + 1]];
  preloadPicture(after);
  const owner = link({ run: frame.run.path, step: frame.n }, frame.run.name);
  return [
    frame.run !== run && notice("faint", "This step is before the fork. It was played in ", owner, "."),
    element(
      "div.columns",
      element("div", interventionCard(frame, before), worldCards(frames, frame, before)),
      element(
        "div",
        before && actionCard("last", `Step ${frame.n}`, before, frame),
        after && filled(actionCard("next", `Next, step ${after.n}`, frame, after), ["next"], []),
        wholeState(frame),
        forksCard(run, forks),
        resumeCard(frame),
      ),
    ),
  ];
}
