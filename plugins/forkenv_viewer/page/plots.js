// Plots of estimates with their intervals. Positions are percentages, so they fit any width.

/** A range that holds all the values, widened to round ticks. */
function scaleFor(values) {
  let low = values.reduce((least, value) => Math.min(least, value), Infinity);
  let high = values.reduce((most, value) => Math.max(most, value), -Infinity);
  if (!values.length) [low, high] = [0, 1];
  if (low === high) [low, high] = [low - 1, high + 1];
  const rough = (high - low) / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  const gap = power * [1, 2, 2.5, 5, 10].find((factor) => factor * power >= rough * 0.999);
  const [first, last] = [Math.floor(low / gap + 1e-9), Math.ceil(high / gap - 1e-9)];
  const ticks = Array.from({ length: last - first + 1 }, (_, at) => Number(((first + at) * gap).toPrecision(12)));
  return { ticks, share: (value) => (value - ticks[0]) / (ticks.at(-1) - ticks[0]) };
}

const along = (scale, value) => `${100 * scale.share(value)}%`;
const wholePercent = (share) => `${rounded(share * 100)}%`;
const signed = (form) => (value) => (value > 0 ? `+${form(value)}` : form(value));

function pValue(p) {
  if (typeof p !== "number") return "–";
  return p > 0 && p < 0.001 ? p.toExponential(1) : rounded(p, 2);
}

function estimateWords(value, interval, form) {
  if (typeof value !== "number") return "–";
  return interval ? `${form(value)} [${interval.map(form).join(", ")}]` : form(value);
}

/**
 * A table column that plots one estimate a row, on one scale.
 * Each estimate is {value, interval, range, each}: `range` is what errors leave open, and `each` has single episodes.
 */
function intervalColumn(estimates, { include = [], form = inWords, zeroLine = false }) {
  const all = estimates.flatMap(({ value, interval, each }) => present([value, interval, each]));
  const scale = scaleFor([...all, ...include]);
  const labels = scale.ticks.map((tick) => shape("text", { x: along(scale, tick), y: 12 }, form(tick)));
  return {
    axis: shape("svg.plot.axis", {}, labels),
    cells: estimates.map((estimate) => intervalRow(estimate, scale, zeroLine)),
  };
}

function intervalRow({ value, interval, range, each = [] }, scale, zeroLine) {
  const rule = (tick) => {
    const x = along(scale, tick);
    return shape(zeroLine && tick === 0 ? "line.zero" : "line.grid", { x1: x, x2: x, y1: 0, y2: "100%" });
  };
  // Episodes whose values are close share one dot, whose area tells how many they are.
  const groups = [...Map.groupBy(each, (one) => Math.round(100 * scale.share(one))).values()];
  const dots = groups.map((group) => {
    const r = 2 + 10 * Math.sqrt(group.length / each.length);
    const title = shape("title", {}, `${counted(group.length, "episode")} at about ${inWords(group[0])}`);
    return shape("circle.each", { cx: along(scale, group[0]), cy: "50%", r }, title);
  });
  return shape(
    "svg.plot", {}, scale.ticks.map(rule), dots,
    range && shape("line.open", { x1: along(scale, range[0]), x2: along(scale, range[1]), y1: "50%", y2: "50%" }),
    interval && shape("line.interval", { x1: along(scale, interval[0]), x2: along(scale, interval[1]), y1: "50%", y2: "50%" }),
    typeof value === "number" && shape("circle.estimate", { cx: along(scale, value), cy: "50%", r: 4.5 }),
  );
}

/** Rates along a run. `fall` is the two steps between which the run was lost, or null. */
function rateChart(rates, fall, { include, form }) {
  const known = rates.filter((row) => row.rate !== null);
  const scale = scaleFor([...known.flatMap((row) => present([row.rate, row.interval])), ...include]);
  const [first, last] = [rates[0].step, rates.at(-1).step];
  const across = (step) => (100 * (step - first + 0.5)) / (last - first + 1);
  const [x, y] = [(step) => `${across(step)}%`, (value) => `${100 - 100 * scale.share(value)}%`];
  const rules = scale.ticks.map((tick) => [
    shape("line.grid", { x1: 0, x2: "100%", y1: y(tick), y2: y(tick) }),
    shape("text.beside", { x: -8, y: y(tick), dy: 4 }, form(tick)),
  ]);
  const labelled = rates.filter((_, at) => at % Math.ceil(rates.length / 20) === 0);
  const trend = known.slice(1).map((row, at) =>
    shape("line.trend", { x1: x(known[at].step), y1: y(known[at].rate), x2: x(row.step), y2: y(row.rate) }));
  const points = known.map(({ step, rate, interval }) => shape(
    step === fall?.[1] ? "g.lost" : "g", {},
    interval && shape("line.interval", { x1: x(step), x2: x(step), y1: y(interval[0]), y2: y(interval[1]) }),
    shape("circle.estimate", { cx: x(step), cy: y(rate), r: 4.5 }),
    shape("title", {}, `step ${step}: ${estimateWords(rate, interval, form)}`),
  ));
  return element("div.chart", shape(
    "svg.plot", { role: "img", "aria-label": "The result of continuing from each step" },
    fall && shape("rect.fall", { x: x(fall[0]), width: `${across(fall[1]) - across(fall[0])}%`, y: 0, height: "100%" }),
    rules, trend, points,
    labelled.map(({ step }) => shape("text", { x: x(step), y: "100%", dy: 20 }, step)),
    shape("text", { x: "50%", y: "100%", dy: 38 }, "the step from which the agent went on"),
  ));
}
