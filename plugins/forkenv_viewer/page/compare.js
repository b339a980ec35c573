// Two runs side by side, in step.

const shownAt = (frame) => frame.shown ?? frame.true;
const steadyState = (frame) => ("state" in frame ? textOf(frame, frame.steady ?? frame.state) : "");
const actionsAt = ({ turn }) => JSON.stringify([turn.asked, turn.executed, passagesTo(turn.frame, turn.reply)]);
const toldAt = ({ run }) => JSON.stringify([run.content.instruction, run.content.actors]);
const actionsDiffer = (left, right) => Boolean(left?.turn && right?.turn) && actionsAt(left) !== actionsAt(right);

// Each way in which two frames can differ. What is declared volatile never counts.
const WAYS_TO_DIFFER = {
  "the instruction": (left, right) => toldAt(left) !== toldAt(right),
  "what the model was sent": (left, right) => JSON.stringify(requestEdits(left)) !== JSON.stringify(requestEdits(right)),
  "the action": actionsDiffer,
  "what the agent saw": (left, right) => shownAt(left).look !== shownAt(right).look,
  "the state": (left, right) =>
    steadyState(left) !== steadyState(right) &&
    (!("state" in left && "state" in right) || stateChanges(left, right).steady.length > 0),
  "whether they go on": (left, right) => Boolean(left.next) !== Boolean(right.next),
};

async function comparePage(pair, place) {
  const journeys = [await framesOf(pair[0]), await framesOf(pair[1])];
  if (journeys.some((frames) => !frames.length)) throw new Error("One of these runs has no step to compare.");
  const first = Math.min(...journeys.map((frames) => frames[0].n));
  const last = Math.max(...journeys.map((frames) => frames.at(-1).n));
  const framesAt = (n) => journeys.map((frames) => frames[n - frames[0].n]);
  const here = { run: pair[0].path, with: pair[1].path };
  const numbers = Array.from({ length: last - first + 1 }, (_, at) => first + at);
  const partings = firstDifferences(numbers, framesAt);
  const parting = Math.min(...partings.values());
  const rows = numbers.map((n) => pairRow(here, pair, framesAt(n), n, n === parting));
  const stepper = new Stepper({ place: here, first, rows, draw: (n) => pairBody(pair, journeys, framesAt(n), n) });
  return {
    content: [
      element("p.crumbs", `${pair[0].name} and ${pair[1].name}`),
      element("header", element("h1", [...new Set(pair.map((run) => run.task))].join(" and "))),
      [...new Set(pair.map((run) => run.content.instruction))].map((words) => element("p.instruction", words)),
      partingNotice(here, partings),
      journeys.flat().some((frame) => frame.run.content.screenIsVolatile && frame.true.pictures) &&
        notice("faint", "Their pixels were not compared, since parts of the screen are volatile."),
      stepper.controls(compareMenu(pair[0], () => stepper.n, pair[1])),
      stepper.body,
    ],
    steps: rows,
    stepper,
    step: place.step ?? (partings.size ? parting : first),
  };
}

/** For each way in which the runs differ, the first step at which they do. */
function firstDifferences(numbers, framesAt) {
  const found = new Map();
  for (const [way, differ] of Object.entries(WAYS_TO_DIFFER)) {
    const step = numbers.find((n) => {
      const [left, right] = framesAt(n);
      return left && right && left !== right && differ(left, right);
    });
    if (step !== undefined) found.set(way, step);
  }
  return found;
}

function partingNotice(place, partings) {
  if (!partings.size) return notice("faint", "These runs never part: they saw and did the same at every step that both have.");
  const byStep = [...Map.groupBy(partings.keys(), (way) => partings.get(way))].sort(([a], [b]) => a - b);
  const sentences = byStep.map(([step, ways], order) => {
    const [words, where] = [new Intl.ListFormat("en").format(ways), link({ ...place, step }, `step ${step}`)];
    return order ? [" At ", where, ` they first differ in ${words}.`] : ["They first part at ", where, `, in ${words}.`];
  });
  return notice("accent", sentences);
}

function pairRow(place, pair, frames, n, isParting) {
  const words = frames.map((frame, side) => {
    if (!frame) return "–";
    return frame.next ? turnWords(frame) : `${turnWords(frame)} (end: ${statusOf(pair[side]).word})`;
  });
  const lines = words[0] === words[1] ? words[0] : [element("span.first", words[0]), element("span.second", words[1])];
  return stepRow(
    place, n,
    element("span.label.mono", lines),
    frames.some(wasTreated) && rowSign("warn", "◆", "An intervention fired"),
    isParting && rowSign("accent", "≠", "They first part here"),
  );
}

function pairBody(pair, journeys, frames, n) {
  const [left, right] = frames;
  const nearest = (own) => own.findLast((frame) => frame.n <= n) ?? own[0];
  const paths = journeys.map((own) => ({ frames: own, now: nearest(own) }));
  const differs = actionsDiffer(left, right);
  const sides = (draw) => element("div.pair", ["first", "second"].map((side, at) => filled(draw(at, side), [side], [])));
  return [
    sides((at) => sideAction(pair[at], pair[1 - at], frames[at], differs)),
    paths.every(({ now }) => hasMap(now)) && card("Map", robotMap(paths)),
    sides((at, side) => sideObservation(side, frames[at], frames[1 - at])),
    left && right && "state" in left && "state" in right && stateCard(pair, left, right),
    sides((at) => element("div", runNotices(pair[at]), verdictCard(pair[at]))),
  ];
}

function sideAction(run, other, frame, differs) {
  const ownFacts = factsOf(run).filter((fact) => !factsOf(other).includes(fact));
  const name = link({ run: run.path, step: frame?.n }, element("b", run.name));
  const heading = element("header", name, statusChip(run), ownFacts.map(chip));
  if (!frame) return element("section.side", heading, element("p.faint", "This run does not have this step."));
  const title = element("h3", `Step ${frame.n}`, frame.turn?.actor && ` · ${frame.turn.actor}`, differs && element("span.warn", " · differs"));
  const taken = frame.turn && [title, actionLines(frame.turn), noteLines(frame.turn.notes)];
  const next = frame.next ? `Next, step ${frame.n + 1}: ${actorsWords(frame.next)}` : "It ends here.";
  const told = frame.n === 0 && run.content.actors?.filter((actor) => actor.told !== null).map(actorLines);
  return element("section.side", heading, told, firedLine(frame), editBlocks(frame, run.path), taken, element("p.faint", next));
}

function sideObservation(side, frame, other) {
  if (!frame) return element("div");
  const parts = observationParts(side, frame, shownAt(frame), other && { frame: other, seen: shownAt(other) });
  return filled(card([`What ${frame.actor ?? "the agent"} saw`, settlingChip(frame)], parts), ["side"], []);
}

function stateCard(pair, left, right) {
  const changes = stateChanges(left, right);
  const cell = (value, parts) => (value === undefined ? element("span.faint", "absent") : element("span.mono", parts));
  const row = (change) => {
    const [ours, theirs] = bothValues(change);
    return [element("b.mono", change.path), cell(change.was, ours), cell(change.now, theirs)];
  };
  const head = ["", element("span.first", pair[0].name), element("span.second", pair[1].name)];
  const list = changeList("pair", changes, (some) => table(head, some.map(row)));
  if (changes.steady.length) return card(`Where the states differ at step ${left.n}`, list);
  return element("section.slim", element("p.faint", `The states are the same at step ${left.n}.`), list);
}
