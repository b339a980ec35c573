// A batch's figures, and the overview of a folder.

const MOST_CAUSES_LISTED = 8;
const LEFT_OPEN = "Left open: the rate if all episodes without a result had failed, and if all had passed.";

const episodesOf = (study) => study.runs.filter((run) => !run.uncounted);

function studyPage(study, place) {
  return {
    content: [
      element("header", element("h1", studyName(study)), studyChips(study)),
      studyNotices(study),
      ratesCard(study),
      comparisonCards(study),
      index.comparisons.filter((one) => [one.study, one.baseline].includes(study.path)).map(agentsCard),
      attemptsCard(study),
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
  return { content: [element("header", element("h1", index.title)), index.comparisons.map(agentsCard), summaries, list] };
}

function studyChips(study) {
  const episodes = episodesOf(study);
  const parent = study.kind === "batch" && episodes.find((run) => run.parent);
  const start = parent && `continuations from step ${parent.parent.step}`;
  const agents = [...new Set(present(episodes.map((run) => run.agent)))].map((name) => `agent ${name}`);
  const missing = conditionsOf(study).reduce((sum, row) => sum + (row.missing ?? 0), 0);
  const size = missing ? `${episodes.length.toLocaleString("en")} of ${counted(episodes.length + missing, "episode")}` : counted(episodes.length, "episode");
  return [
    [study.kind, size, ...agents, ...(study.options ?? [])].map(chip),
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
      "warn", `Warning: “${name}” never fired in `, to({ idle: name, only: "counted" }, length, "episode"),
      ". It did not treat them, so they say nothing of its effect.",
    )),
    unequalNotices(study),
    damaged > 0 && notice("bad", `The record of ${counted(damaged, "episode")} is damaged.`),
    attempts > 0 && notice("faint", "The figures leave out ", to({ status: "earlier attempt" }, attempts, "earlier attempt"), "."),
  ];
}

/** The pairs that differ in what the study was to hold fixed. */
function unequalNotices(study) {
  const { effects = [], differences = [] } = study.summary ?? {};
  const pathOf = (folder) => (study.path === "." ? folder : `${study.path}/${folder}`);
  const line = ({ task, seed, differs, run_dirs: folders }) => {
    const [run, other] = folders.map(pathOf);
    return element("p", link({ run, with: other }, `${task}, seed ${seed}`), ` differs in ${differs.join(", ")}.`);
  };
  const rows = (effects.length ? effects : differences).filter((row) => row.unequal?.length);
  const pairs = rows.flatMap((row) => row.unequal);
  if (!pairs.length) return null;
  const names = [...new Set(pairs.flatMap((pair) => pair.differs))].join(", ");
  const label = `Not held fixed: ${names}. ${counted(rows.length, "comparison")} left out ${counted(pairs.length, "pair")} in all.`;
  const list = () => rows.map((row) => [element("h3", comparisonName(row)), row.unequal.map(line)]);
  return element("div.notice.warn", folded("unequal", label, pairs.length <= 5, list));
}

const comparisonName = (row) => row.effect ?? `${row.condition} − ${row.baseline}`;
const conditionsOf = (study) => study.summary?.conditions ?? [];

function ratesTable(study, rows, keys) {
  const estimates = rows.map((row) => ({ value: row.pass_rate, interval: row.interval, range: row.pass_rate_range }));
  const { axis, cells } = intervalColumn(estimates, { include: [0, 1], form: wholePercent });
  const statuses = { episodes: null, passed: "passed", failed: "failed", unjudged: "unjudged", errors: "error" };
  const counts = (row) => Object.entries(statuses).map(([key, status]) => {
    const place = { study: study.path, task: row.task, condition: row.condition, status, only: status ? null : "counted" };
    return row[key] ? link(place, row[key]) : element("span.faint", 0);
  });
  const missing = rows.some((row) => row.missing) ? ["missing"] : [];
  const drawn = table(
    [...keys, ...Object.keys(statuses), ...missing, "pass rate [95%]", axis],
    rows.map((row, at) => [
      ...keys.map((key) => breakable(row[key])), ...counts(row), ...missing.map((key) => row[key]),
      [figureCell(row.pass_rate, row.interval, percent, row.pass_rate_range), !row.task && theseTasks(study, row, percent)], cells[at],
    ]),
  );
  return [drawn, rows.some((row) => row.pass_rate_range) && element("p.faint", LEFT_OPEN)];
}

const figureCell = (value, interval, form, range) => [
  element("span.figure", estimateWords(value, interval, form)),
  range && element("div.figure.warn", `left open: ${range.map(form).join(" to ")}`),
];

/** The figure that takes the study's tasks for the only ones of interest, and not for a sample. */
function theseTasks(study, { interval_these_tasks: interval, p_value_these_tasks: p }, form) {
  if (!interval || study.tasks.size < 2) return null;
  return element("div.note", `these tasks: [${interval.map(form).join(", ")}]`, typeof p === "number" && `, p = ${pValue(p)}`);
}

function whyNoInterval({ interval, pairs, interval_these_tasks: forTheseTasks }) {
  if (interval || !pairs) return null;
  const why = pairs === 1 ? "there is only one pair" : `every ${forTheseTasks ? "task" : "pair"} differs by the same amount`;
  return element("div.note", `no interval: ${why}`);
}

function attemptsCard(study) {
  const cell = (found, key) => figureCell(found[key], null, percent, found[`${key}_range`]);
  const rows = conditionsOf(study).flatMap(({ condition, attempts = [] }) =>
    attempts.slice(1).map((found) => [breakable(condition), found.k, cell(found, "pass_at_k"), cell(found, "pass_hat_k")]));
  const draw = () => table(["condition", "k", "pass@k: any of k passes", "pass^k: all k pass"], rows);
  return rows.length > 0 && card("Repeated attempts", folded("attempts", "pass@k and pass^k", rows.length <= 8, draw));
}

/** Two batches that differ only in their agent. */
function agentsCard({ study, baseline, conditions, overall }) {
  const rows = [...conditions.map((row) => ({ ...row, effect: row.condition })), ...present([overall && { ...overall, effect: "all conditions" }])];
  const name = (path) => link({ study: path }, element("span.verbatim", studyName(studyAt.get(path))));
  const measures = Object.keys(conditions[0].measures).map((measure) =>
    differencesTable(studyAt.get(study), measure, rows.slice(0, conditions.length), (row) => row.measures[measure], false));
  return card(["Agents compared: ", name(study), " − ", name(baseline)], differencesTable(studyAt.get(study), "pass rate", rows, (row) => row, true), measures);
}

const taskCount = (study) => new Set(episodesOf(study).map((run) => run.task)).size;

function ratesCard(study) {
  const rows = conditionsOf(study);
  if (!rows.length) return null;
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
function differencesTable(study, title, rows, pick, isRate) {
  const figures = rows.map(pick);
  const estimates = figures.map((found) => ({ value: found.difference, interval: found.interval }));
  const [form, exact] = isRate ? [signed(wholePercent), signed(percent)] : [signed(inWords), signed(inWords)];
  const { axis, cells } = intervalColumn(estimates, { include: [0], form, zeroLine: true });
  return table(
    [title, "pairs", "incomplete", "p", "difference [95%]", axis],
    figures.map((found, at) => [
      breakable(comparisonName(rows[at])),
      found.pairs, found.incomplete_pairs, pValue(found.p_value),
      [figureCell(found.difference, found.interval, exact), whyNoInterval(found), theseTasks(study, found, exact)], cells[at],
    ]),
  );
}

/** A factorial study has its effects first, since every pair of its conditions fills pages. */
function comparisons(study, key, pick, isRate) {
  const { effects = [], differences = [] } = study.summary ?? {};
  const [known, paired] = [effects, differences].map((rows) => rows.filter(pick));
  const pairs = () => differencesTable(study, "conditions", paired, pick, isRate);
  if (!known.length) return paired.length > 0 && pairs();
  return [differencesTable(study, "effect", known, pick, isRate), folded(`pairs ${key}`, "every pair of conditions", false, pairs)];
}

function comparisonCards(study) {
  const found = comparisons(study, "rates", (row) => row, true);
  return found && card(study.summary.effects?.length ? "Effects on the pass rate" : "Paired differences in the pass rate", found);
}

function measureCards(study) {
  const byCondition = Map.groupBy(episodesOf(study), conditionOf);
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
      const sorted = link({ study: study.path, condition: rows[at].condition, has: name, only: "counted", sort: `-measure.${name}` }, each.length);
      return [breakable(rows[at].condition), sorted, [figureCell(value, interval, inWords), theseTasks(study, rows[at].measures?.[name] ?? {}, inWords)], cells[at]];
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
  const byCause = Map.groupBy(episodesOf(study).filter((run) => countedAs(run) === "error"), (run) => run.cause);
  const rows = [...byCause].sort(([, a], [, b]) => b.length - a.length).map(([cause, group]) => [
    link({ run: group[0].path }, element("span.cause", cause)),
    link({ study: study.path, status: "error", like: group[0].path }, counted(group.length, "episode")),
  ]);
  const list = (some) => table(["cause", ""], some);
  const rest = rows.slice(MOST_CAUSES_LISTED);
  const more = rest.length > 0 && folded("causes", counted(rest.length, "more cause"), false, () => list(rest));
  return rows.length > 0 && card("Errors", list(rows.slice(0, MOST_CAUSES_LISTED)), more);
}
