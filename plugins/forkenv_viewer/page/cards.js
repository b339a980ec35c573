// What an agent did, what came of it, and how the run ended.

const actionWords = (turn) => (turn.commands?.map((command) => `$ ${command}`) ?? turn.asked ?? ["no action"]).join("; ");

/** For a list of steps. An element's name says more than its id or selector. */
function shortActionWords(turn) {
  const name = turn.asked?.length === 1 && !turn.executed && turn.elements?.[0].name;
  if (!name) return actionWords(turn);
  return turn.asked[0].replace(/ (id|selector)=('(\\.|[^'])*'|"(\\.|[^"])*"|\d+)/, () => ` ${name}`);
}

function actionLines(turn) {
  const named = turn.elements?.filter((one) => one.name);
  return [
    "reply" in turn ? replyBlocks(turn) : commandLines(turn) ?? (turn.asked ?? ["no action"]).map((action) => element("p.mono.action", action)),
    turn.executed && element("p.mono.warn", `◆ executed: ${turn.executed.join("; ")}`),
    turn.fired && element("p.warn", `Changed by ${turn.fired.join(", ")}`),
    named?.map(({ name, row }) => element("p", "On ", element("b", name), row && element("span.faint", ` in “${row}”`))),
    turn.refused?.map((why) => element("p.bad", `Refused: ${why}`)),
    turn.told?.map((told) => Object.entries(told).map(([key, value]) => noteLine(key, value))),
    hostLines(turn),
  ];
}

const isText = (value) => typeof value === "string" && value !== "";
const agentIn = (notes = {}) => [notes.model, notes.agent].find(isText);

/** An agent may record anything. Its words come first, and then each other note under its key. */
function noteLines(notes = {}) {
  const isKnown = ([key, value]) => key === "request_edits" || (["agent", "model", "thinking", "text"].includes(key) && isText(value));
  const others = Object.entries(notes).filter((note) => !isKnown(note) && (note[1] ?? "") !== "");
  return [
    isText(notes.thinking) && element("p.thinking", notes.thinking),
    isText(notes.text) && element("p", notes.text),
    others.map(([key, value]) => noteLine(key, value)),
  ];
}

function noteLine(key, value) {
  const isFlat = isObject(value) && !Array.isArray(value) && !Object.values(value).some(isObject);
  const pair = ([name, item]) => `${name.replaceAll("_", " ")} ${inWords(item)}`;
  const words = isFlat ? Object.entries(value).map(pair).join(", ") : inWords(value);
  if (words.length <= 160) return element("p.note", element("b", key), " ", words);
  return folded(`note ${key}`, key, false, () => scrollingText(`note ${key}`, isObject(value) ? pretty(value) : value));
}

/** What the action that was taken at `from` did to the state. */
function effects(key, from, to) {
  if (!("state" in from && "state" in to)) return null;
  const changes = stateChanges(from, to);
  const { files } = from.next;
  if (files) changes.steady = changes.steady.filter(({ path }) => path !== "files" && !path.startsWith("files."));
  const rows = changeList(key, changes, (some) => some.map(changeRow));
  if (files && !changes.steady.length) return [fileLines(from.next), rows];
  const title = element("h3", `State changes, step ${from.n} → ${to.n}`);
  return [fileLines(from.next), title, !changes.steady.length && element("p.faint", "Nothing changed."), rows];
}

function actionCard(key, title, frame, after) {
  const turn = frame.next;
  return card(
    present([title, turn.actor, agentIn(turn.notes) !== turn.actor && agentIn(turn.notes)]).join(" · "),
    actionLines(turn),
    noteLines(turn.notes),
    turn.reward && element("p.note", element("b", "reward"), " ", rounded(turn.reward)),
    effects(key, frame, after),
  );
}

function wholeState(frame) {
  const text = () => scrollingText("state", prettyValue(frame, frame.state).slice(0, LONGEST_SHOWN));
  return "state" in frame && element("section.slim", folded("state", `Whole state at step ${frame.n}`, false, text));
}

/** What the reader must know before trusting anything else on the page. */
function runNotices(run) {
  const problems = run.status === "running" ? [] : run.content.problems;
  const causes = {
    killed: "This run was killed: it has no result, and nothing on this machine was writing it when the page was made.",
    running: index.watch
      ? "This run is still going. At its latest step, the page follows it."
      : 'This run was still going when the page was made. To follow it, use "forkenv view --watch".',
    closed: "This run was closed before it ended, so nothing judged it.",
  };
  const uncounted = {
    "earlier attempt": "This is an earlier attempt. Its episode was played again, and the figures count only the last attempt.",
    "no outcome": "The batch has no outcome for this run, and does not count it.",
  };
  const listed = problems.slice(0, 3).map((problem) => `\n${problem}`);
  const rest = () => problems.slice(3).map((problem) => element("p.mono", problem));
  return [
    (run.cause ?? causes[run.status]) && notice("warn", run.cause ?? causes[run.status]),
    run.uncounted && notice("warn", uncounted[run.uncounted]),
    problems.length > 0 && notice("bad", element("b", "The record is damaged."), listed),
    problems.length > 3 && folded("problems", counted(problems.length - 3, "more problem"), false, rest),
    run.neverFired?.map((name) => notice("warn", `“${name}” never fired.`)),
  ];
}

function verdictCard(run) {
  const { result } = run.content;
  if (!result) return null;
  const ending = `at step ${result.steps} (${result.reason}), with reward ${inWords(result.reward)}.`;
  const said = run.status === "damaged" ? `result.json says that it ended ${ending}` : `Ended ${ending}`;
  const checks = result.checks.map(({ name, passed, score, detail }) => element(
    "p.check",
    element(passed ? "b.good" : "b.bad", passed ? "✓ " : "✗ "),
    name,
    element("span.faint", " — ", detail || `score ${inWords(score)}`),
  ));
  const measures = Object.entries(result.measures).map(([name, value]) => element("span.measure", `${name} = ${inWords(value)}`));
  const lastTurn = Object.keys(result.notes).length > 0 && [element("h3", "The agent's last turn"), noteLines(result.notes)];
  return element(
    "section.verdict",
    checks,
    result.detail && element("p.bad", "The agent forfeited: ", result.detail),
    result.answer !== null && element("p", element("b", "Answer: "), result.answer),
    element("p.faint", said, measures),
    lastTurn,
  );
}
