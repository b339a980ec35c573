// What was observed at a step: as it truly was and, after an intervention, as the agent saw it.

const LONGEST_SHOWN = 1_000_000;
const RESPONSE_CONTEXT = 110;

function modalityText(frame, seen, name) {
  const found = seen.texts?.find(([other]) => other === name);
  if (!found) return undefined;
  const [, number, isJson] = found;
  return isJson ? prettyValue(frame, number) : textOf(frame, number);
}

/** `other` is {frame, seen}: the observation beside this one, from which differences are marked. */
function observationParts(key, frame, seen, other) {
  const hasPicture = Boolean(seen.pictures) || hasMap(frame);
  const texts = (seen.texts ?? []).map(([name]) => {
    const text = modalityText(frame, seen, name);
    const theirs = other && (modalityText(other.frame, other.seen, name) ?? "");
    const differs = Boolean(other) && theirs !== text;
    const isOutline = name === "accessibility";
    const isOpen = !hasPicture || (other ? differs && (isOutline || text.length < 600) : isOutline);
    const isOutput = "ending" in seen && name === "text";
    if (!text && (isOutput || name === "messages") && !differs) return element("p.note", isOutput ? "No output." : "No messages.");
    const label = [isOutput ? "output" : name, differs && element("span.warn", " · differs")];
    return folded(other ? `${name} beside` : name, label, isOpen, () => {
      const targets = isOutline ? (frame.next?.elements ?? []) : [];
      return scrollingText(`${key} ${name}`, markedText(text, differs ? theirs : text, targets));
    });
  });
  return [
    pictures(frame, seen),
    seen.problem && notice("warn", seen.problem),
    seen.request && conversationParts(key, frame, seen.request, other && { frame: other.frame, request: other.seen.request }, true),
    texts,
    seen.ending && element(seen.ending === "exit status 0" ? "p.note" : "p.note.bad", seen.ending),
  ];
}

/** Marks the lines that `theirs` lacks, and in an outline those of the elements acted on. */
function markedText(text, theirs, targets) {
  const [start, theirStart] = [text, theirs].map((whole) => whole.slice(0, LONGEST_SHOWN));
  const [parts] = differingParts(splitLines(start), splitLines(theirStart));
  const isTarget = (line) => targets.some(({ id }) => line.trimStart().startsWith(`[${id}] `));
  const withTargets = (lines) =>
    targets.length ? splitLines(lines).map((line) => (isTarget(line) ? element("span.target", line) : line)) : lines;
  const nodes = parts.map(({ text: lines, differs }) =>
    lines && (differs ? element("mark", withTargets(lines)) : withTargets(lines)));
  const rest = text.length - start.length;
  return [nodes, rest > 0 && element("span.faint", `\n… and ${counted(rest, "character")} more. "forkenv show" prints all.`)];
}

function observationCards(frame, title = "Observation") {
  const forWhom = frame.actor && ` for ${frame.actor}`;
  const beside = (seen) => ({ frame, seen });
  if (!frame.shown) {
    return card([title, forWhom, settlingChip(frame)], !frame.turn?.executed && commandLines(frame.turn), observationParts("true", frame, frame.true));
  }
  const truth = observationParts("true", frame, frame.true, beside(frame.shown));
  const shown = observationParts("shown", frame, frame.shown, beside(frame.true));
  return element(
    "div.pair",
    card(["True", settlingChip(frame)], truth),
    filled(card(`Shown to ${frame.actor ?? "the agent"}`, shown), ["edited"], []),
  );
}

/** How the wait for the world to come to rest ended. */
function settlingChip({ settling = "quiet", waitedFor }) {
  const words = {
    quiet: "quiet",
    assumed: `assumed settled, without waiting for ${waitedFor}`,
    "timed out": `timed out while waiting for ${waitedFor ?? "the world to settle"}`,
    unsettled: "taken unsettled",
  };
  return element(`span.chip.settling${settling === "quiet" ? "" : ".warn"}`, words[settling]);
}

/** Interventions on actions are shown with the action. */
const wasEdited = (frame) => Boolean(frame.shown || frame.responses || requestEdits(frame).length);

/** The model agent notes each edit of its requests once. */
function requestEdits(frame) {
  const edits = frame.turn?.notes?.request_edits;
  return Array.isArray(edits) ? edits.filter((edit) => typeof edit?.true === "string" && typeof edit.sent === "string") : [];
}

const editBlocks = (frame, key) => requestEdits(frame).map((edit, at) => editedPassage(`${key} ${at}`, edit));

const firedLine = (frame) => frame.fired && element("p.warn", frame.fired.map((name) => `◆ ${name}`).join("   "));

function interventionCard(frame, before) {
  if (!frame.fired || (before?.next.executed && !wasEdited(frame))) return null;
  const names = firedLine(frame);
  const responses = frame.responses?.map((response) => editedResponse(frame, response));
  const edits = editBlocks(frame, "edit");
  const heading = edits.length > 0 && element("p.faint", `In the request that led to step ${frame.n}:`);
  return filled(card("Interventions that fired", names, responses, heading, edits), ["fired"], []);
}

function editedResponse(frame, response) {
  const heading = element("p.mono.faint", `${response.url} (${response.status})`);
  if (response.withheld) return [heading, element("p.faint", "This run uses secrets, which its responses may hold, so they are left out.")];
  const edited = textOf(frame, response.edited);
  if (!("true" in response)) {
    const why = element("p.faint", "This run is of format 1, which kept only the edited response.");
    return [heading, why, folded("response", "edited response", false, () => scrollingText("response", edited))];
  }
  const truth = textOf(frame, response.true);
  const side = (title, parts) => element("div", element("h3", title), scrollingText(title, parts));
  const both = ([was, now]) => element("div.pair.response", side("True response", was), side("Edited response", now));
  const parsed = response.isHtml && [truth, edited].map(asParsed);
  const compared = parsed && parsed[0] !== parsed[1] ? parsed : [truth, edited];
  return [
    heading,
    both(excerpts(...compared, RESPONSE_CONTEXT)),
    folded("responses", "both in full, as they were sent", false, () => both(excerpts(truth, edited, Infinity))),
  ];
}

/** An edit writes the whole document anew, with differences that no browser would see. Nothing in it runs or loads. */
const asParsed = (html) => new DOMParser().parseFromString(html, "text/html").documentElement.outerHTML;
