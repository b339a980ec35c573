// A batch's figures, and the overview of a folder.

const MOST_CAUSES_LISTED = 8;

const episodesOf = (study) => study.runs.filter((run) => !run.uncounted);

function studyPage(study, place) {
  return {
    content: [
      element("header", element("h1", studyName(study)), studyChips(study)),
      studyNotices(study),
      ratesCard(study),
      comparisonCards(study),
      measureCards(study),
      tasksCard(study),
      errorsCard(study),
      episodesCard("Episodes", study.runs, place),
    ],
  };
}

function overviewPage(place) {
  const summaries = index.studies.map((study) => [
    element("header.part", element("h1", link({ study: study.path }, studyName(study))), studyChips(study)),
    study.kind === "blame" ? blameSummary(study) : [studyNotices(study), ratesCard(study), comparisonCards(study)],
  ]);
  const others = runs.filter((run) => !run.study && !run.outside);
  const list = others.length > 0 && episodesCard(index.studies.length ? "Other runs" : "Runs", others, place);
  return { content: [element("header", element("h1", index.title)), summaries, list] };
}

function studyChips(study) {
  const episodes = episodesOf(study);
  const parent = study.kind === "batch" && episodes.find((run) => run.parent);
  const start = parent && `continuations from step ${parent.parent.step}`;
  const agents = [...new Set(present(episodes.map((run) => run.agent)))].map((name) => `agent ${name}`);
  return [
    [study.kind, counted(episodes.length, "episode"), ...agents].map(chip),
    start && chip(parent.from ? link({ run: parent.from.path, step: parent.parent.step }, start) : start),
  ];
}

function studyNotices(study) {
  const episodes = episodesOf(study);
  const idle = Map.groupBy(episodes.flatMap((run) => run.neverFired ?? []), (name) => name);
  const to = (filters, count, noun) => link({ study: study.path, ...filters }, counted(count, noun));
  const attempts = study.runs.filter((run) => run.uncounted === "earlier attempt").length;
  const damaged = episodes.filter((run) => run.problems).length;
  return [
    study.notices?.map((words) => notice("warn", words)),
    [...idle].map(([name, { length }]) => notice(
      "warn", `Warning: “${name}” never fired in `, to({ idle: name }, length, "episode"),
      ". It did not treat them, so they say nothing of its effect.",
    )),
    damaged > 0 && notice("bad", `The record of ${counted(damaged, "episode")} is damaged.`),
    attempts > 0 && notice("faint", "The figures leave out ", to({ status: "earlier attempt" }, attempts, "earlier attempt"), "."),
  ];
}

/** Without a summary that can be believed, the counts and rates come from the episodes. */
function countedRates(study) {
  return [...Map.groupBy(episodesOf(study), conditionOf)].map(([condition, group]) => {
    const count = (status) => group.filter((run) => countedAs(run) === status).length;
    const [passed, failed] = [count("passed"), count("failed")];
    const rate = passed + failed ? passed / (passed + failed) : null;
    return { condition, episodes: group.length, passed, failed, unjudged: count("unjudged"), errors: count("error"), pass_rate: rate };
  });
}

const conditionsOf = (study) => study.summary?.conditions ?? countedRates(study);

function ratesTable(study, rows, keys) {
  const estimates = rows.map((row) => ({ value: row.pass_rate, interval: row.interval }));
  const { axis, cells } = intervalColumn(estimates, { include: [0, 1], form: wholePercent });
  const statuses = { episodes: null, passed: "passed", failed: "failed", unjudged: "unjudged", errors: "error" };
  const counts = (row) => Object.entries(statuses).map(([key, status]) => {
    const place = { study: study.path, task: row.task, condition: row.condition, status };
    return row[key] ? link(place, row[key]) : element("span.faint", 0);
  });
  return table(
    [...keys, ...Object.keys(statuses), study.summary ? "pass rate [95%]" : "pass rate so far", axis],
    rows.map((row, at) => [
      ...keys.map((key) => row[key]), ...counts(row), figureCell(row.pass_rate, row.interval, percent), cells[at],
    ]),
  );
}

const figureCell = (value, interval, form) => element("span.figure", estimateWords(value, interval, form));
const taskCount = (study) => new Set(episodesOf(study).map((run) => run.task)).size;

function ratesCard(study) {
  const rows = conditionsOf(study);
  const overTasks = rows.some((row) => "interval_these_tasks" in row) && taskCount(study) > 1;
  const remark = overTasks && element("p.faint", `The intervals treat these ${taskCount(study)} tasks as a sample of tasks.`);
  return card("Pass rates", ratesTable(study, rows, ["condition"]), remark);
}

function tasksCard(study) {
  if (!study.summary?.tasks || taskCount(study) < 2) return null;
  const draw = () => ratesTable(study, study.summary.tasks, ["task", "condition"]);
  return card("Pass rates by task", folded("tasks", counted(taskCount(study), "task"), taskCount(study) <= 10, draw));
}

/** `pick` finds the figures in a row of the summary: those of the pass rate, or of one measure. */
function differencesTable(title, rows, pick, isRate) {
  const figures = rows.map(pick);
  const estimates = figures.map((found) => ({ value: found.difference, interval: found.interval }));
  const form = signed(isRate ? wholePercent : inWords);
  const { axis, cells } = intervalColumn(estimates, { include: [0], form, zeroLine: true });
  return table(
    [title, "pairs", "incomplete", "p", "difference [95%]", axis],
    figures.map((found, at) => [
      rows[at].effect ?? `${rows[at].condition} − ${rows[at].baseline}`,
      found.pairs, found.incomplete_pairs, pValue(found.p_value),
      figureCell(found.difference, found.interval, signed(isRate ? percent : inWords)), cells[at],
    ]),
  );
}

/** A factorial study has its effects first, since every pair of its conditions fills pages. */
function comparisons(study, key, pick, isRate) {
  const { effects = [], differences = [] } = study.summary ?? {};
  const [known, paired] = [effects, differences].map((rows) => rows.filter(pick));
  const pairs = () => differencesTable("conditions", paired, pick, isRate);
  if (!known.length) return paired.length > 0 && pairs();
  return [differencesTable("effect", known, pick, isRate), folded(`pairs ${key}`, "every pair of conditions", false, pairs)];
}

function comparisonCards(study) {
  const found = comparisons(study, "rates", (row) => row, true);
  return found && card(study.summary.effects?.length ? "Effects on the pass rate" : "Paired differences in the pass rate", found);
}

function measureCards(study) {
  const byCondition = Map.groupBy(episodesOf(study), conditionOf);
  const isNumeric = (value) => typeof value === "number" || typeof value === "boolean";
  const names = new Set(episodesOf(study).flatMap((run) =>
    Object.keys(run.measures ?? {}).filter((name) => isNumeric(run.measures[name]))));
  const rows = conditionsOf(study);
  return [...names].map((name) => {
    const estimates = rows.map((row) => {
      const each = (byCondition.get(row.condition) ?? []).map((run) => run.measures?.[name]).filter(isNumeric).map(Number);
      const mean = each.length ? each.reduce((sum, value) => sum + value) / each.length : null;
      return { value: row.measures?.[name]?.mean ?? mean, interval: row.measures?.[name]?.interval, each };
    });
    const { axis, cells } = intervalColumn(estimates, {});
    const means = estimates.map(({ value, interval, each }, at) => {
      const sorted = link({ study: study.path, condition: rows[at].condition, sort: `-measure.${name}` }, each.length);
      return [rows[at].condition, sorted, figureCell(value, interval, inWords), cells[at]];
    });
    const heading = estimates.some(({ interval }) => interval) ? "mean [95%]" : "mean";
    return card(
      ["Measure ", element("span.verbatim", name)],
      table(["condition", "values", heading, axis], means),
      comparisons(study, name, (row) => row.measures?.[name], false),
    );
  });
}

function errorsCard(study) {
  const byCause = Map.groupBy(episodesOf(study).filter((run) => run.status === "error"), (run) => run.cause);
  const rows = [...byCause].sort(([, a], [, b]) => b.length - a.length).map(([cause, group]) => [
    link({ run: group[0].path }, element("span.cause", cause)),
    link({ study: study.path, status: "error", find: cause.split("\n")[0].slice(0, 200) }, counted(group.length, "episode")),
  ]);
  const list = (some) => table(["cause", ""], some);
  const rest = rows.slice(MOST_CAUSES_LISTED);
  const more = rest.length > 0 && folded("causes", counted(rest.length, "more cause"), false, () => list(rest));
  return rows.length > 0 && card("Errors", list(rows.slice(0, MOST_CAUSES_LISTED)), more);
}
