// What `forkenv blame` found: how well an agent does when it goes on from each step of a run.

function conclusion({ step, actor, reason, between, p_value: p, measure, rates, lower_is_better: lower }) {
  if (step !== null) return `Step ${step}${actor ? `, by ${actor},` : ""} lost the run (p = ${pValue(p)}).`;
  if (reason === "fall") return `One of the steps ${between[0] + 1} to ${between[1]} lost the run (p = ${pValue(p)}).`;
  if (reason === "errors") return "No step is blamed: from some steps, every episode ended in an error.";
  if (reason === "budget") return `No ${lower ? "rise" : "fall"} is significant yet.${between ? ` Step ${between[1]} is the likeliest.` : ""}`;
  if (!measure && !rates.some((row) => row.rate)) return "No step is blamed: this agent succeeded from none of them, not even the first.";
  return "No step is blamed: the agent does not do much worse after any of them.";
}

const examinedBy = (study) => runNamed(study.blame.run_id, study.path, study.blame.run);
const blameTone = (blame) => (blame.reason === "fall" ? "bad" : "faint");

/** For the page of the run that was examined. */
function blameNotice(study) {
  return notice(blameTone(study.blame), conclusion(study.blame), " ", link({ study: study.path }, "See the blame"));
}

function blameSummary(study, ...more) {
  const { blame } = study;
  if (!blame) return studyNotices(study);
  const style = blame.measure ? { include: [], form: inWords } : { include: [0, 1], form: wholePercent };
  const direction = blame.lower_is_better ? " (lower is better)" : " (higher is better)";
  const title = blame.measure ? ["Mean of ", element("span.verbatim", blame.measure), direction] : "Success rate";
  const errors = blame.rates.reduce((sum, row) => sum + (row.errors ?? 0), 0);
  return [
    studyNotices(study),
    notice(blameTone(blame), element("b", conclusion(blame)), more),
    errors > 0 && notice("warn", link({ study: study.path, status: "error" }, counted(errors, "continuation")), " gave no result, and the figures leave them out."),
    card([title, " along the run, with 95% intervals"], rateChart(blame.rates, blame.reason === "fall" ? blame.between : null, style)),
  ];
}

async function blamePage(study, place) {
  const header = element("header", element("h1", studyName(study)), studyChips(study));
  if (!study.blame) return { content: [header, blameSummary(study), episodesCard("Continuations", study.runs, place)] };
  const examined = examinedBy(study);
  const frames = examined ? await framesOf(examined) : [];
  const frameAt = new Map(frames.map((frame) => [frame.n, frame]));
  const actionOf = (step) => {
    const turn = frameAt.get(step)?.turn;
    return turn && link({ run: examined.path, step }, element("span.mono", actorsWords(turn)));
  };
  const losing = actionOf(study.blame.step);
  return {
    content: [
      header,
      examined && element("p.instruction", "Continuations of ", link({ run: examined.path }, examined.name), `: ${examined.content.instruction}`),
      blameSummary(study, losing && [" Its action was ", losing, "."]),
      card("Continuations", continuationsTable(study, actionOf)),
      errorsCard(study),
      isFiltered(place) && episodesCard("Episodes", study.runs, place),
    ],
  };
}

function continuationsTable(study, actionOf) {
  const { rates, measure, step: losing } = study.blame;
  // One that failed before it had a run is known only by its name, "step-4.17".
  const byStep = Map.groupBy(episodesOf(study), (run) => run.parent?.step ?? Number(lastName(run.path).match(/\d+/)));
  const square = (run) => {
    const value = measure && ` · ${measure} ${inWords(run.measures?.[measure] ?? run.reward)}`;
    const title = `${statusOf(run).word} · agent's seed ${run.agentSeed ?? run.seed}${value ?? ""}`;
    return withProperties(link({ run: run.path }, signOf(run)), { title, ariaLabel: title });
  };
  const rows = rates.map(({ step, episodes, errors, rate, interval, rate_range: range }) => [
    step === losing ? element("b.bad", `${step} ▼`) : step,
    actionOf(step) ?? element("span.faint", step === 0 ? "the start" : ""),
    episodes,
    errors,
    figureCell(rate, interval, measure ? inWords : percent, range),
    element("span.squares", byStep.get(step)?.map(square)),
  ]);
  const head = ["step", "its action", "episodes", "errors", `${measure ?? "success"} [95%]`, "each continuation"];
  return [table(head, rows), rates.some((row) => row.rate_range) && element("p.faint", LEFT_OPEN)];
}
