// Line charts: a station through the day, and accuracy by day.

const PLOT = { left: 46, right: 16, top: 16, bottom: 22 };
const [INK, BLUE, BAND, GREY, SAND] = ["#1b2430", "#1f63c6", "#1f63c638", "#8d98a7", "#c08a4a"];
const MODEL_COLOURS = { profile: GREY, blend: BLUE, residual: "#2a9d78", pianet: "#ee8133", hybrid_glm: "#9b59b6" };
const TARGET_NAMES = { od: "trips between stations", entries: "entries", exits: "exits" };
const dotted = (colour) => `radial-gradient(circle, ${colour} 3px, transparent 3.5px)`;
const dashes = (colour) => `repeating-linear-gradient(90deg, ${colour} 0 4px, transparent 4px 7px) center / 100% 2px no-repeat`;

// The stretches of places at which `values` has numbers, so that a gap is drawn as a gap.
function stretches(values) {
  const found = [[]];
  values.forEach((value, place) => (Number.isFinite(value) ? found.at(-1).push(place) : found.push([])));
  return found.filter((stretch) => stretch.length);
}

// Draws the axes, and returns the scales. A series has a label, values, a colour, and may be `dashed`,
// or have `dots`, or "only" those.
function drawLines(id, { labels, titles, series, band, digits = 0 }) {
  const chart = byId(id);
  const { width, height } = chart.getBoundingClientRect();
  const highest = largest([...series.flatMap((line) => line.values), ...(band?.high ?? [])]);
  const tick = Math.max(roundUp(highest / 5), 10 ** -digits);
  const ticks = Math.ceil(highest / tick) || 1;
  const step = (width - PLOT.left - PLOT.right) / labels.length;
  const x = (place) => PLOT.left + step * (place + 0.5);
  const y = (value) => height - PLOT.bottom - ((height - PLOT.top - PLOT.bottom) * value) / (tick * ticks);
  const path = (places, values) => places.map((place) => `${x(place)},${y(values[place])}`).join("L");
  chart.replaceChildren();
  for (let level = 0; level <= ticks; level++) {
    const at = y(level * tick);
    chart.append(
      svg("path", { d: `M${PLOT.left},${at}H${width - PLOT.right}`, stroke: "#e2e6ec" }),
      svg("text", { x: PLOT.left - 6, y: at + 4, "text-anchor": "end" }, (level * tick).toLocaleString("en")),
    );
  }
  const named = labels.flatMap((label, place) => (label ? [place] : []));
  named.filter((_, i) => i % Math.ceil((named.length * 60) / width) === 0).forEach((place) => {
    chart.append(svg("text", { x: x(place), y: height - 5, "text-anchor": "middle" }, labels[place]));
  });
  for (const places of band ? stretches(band.high) : []) {
    const d = `M${path(places, band.high)}L${path(places.toReversed(), band.low)}Z`;
    chart.append(svg("path", { d, fill: BAND, stroke: BAND, "stroke-width": places.length > 1 ? 0 : 8 }));
  }
  for (const { values, colour, dashed, dots } of series) {
    const line = { fill: "none", stroke: colour, "stroke-width": dashed ? 1.3 : 2, "stroke-dasharray": dashed ? "4 3" : "" };
    for (const places of stretches(values)) {
      if (dots !== "only") chart.append(svg("path", { d: `M${path(places, values)}`, "stroke-linejoin": "round", ...line }));
      for (const place of dots || places.length === 1 ? places : []) {
        chart.append(svg("circle", { cx: x(place), cy: y(values[place]), r: Math.min(2.6, 0.9 + step / 6), fill: colour }));
      }
    }
  }
  withTip(chart, ({ clientX }) => {
    const across = clientX - chart.getBoundingClientRect().left - PLOT.left;
    const place = Math.max(0, Math.min(labels.length - 1, Math.floor(across / step)));
    const known = series.filter(({ values }) => Number.isFinite(values[place]));
    const lines = known.map(({ label, values }) => `${label}: ${number(values[place], digits)}`);
    if (Number.isFinite(band?.high[place])) lines.push(`80% band: ${number(band.low[place])} to ${number(band.high[place])}`);
    return [titles[place], ...lines].join("\n");
  });
  return { x, step, height };
}

function drawStation() {
  const times = data.times.slice(0, -1);
  const dots = "only";
  ["entries", "exits"].forEach((id, measure) => {
    const of = (table) => times.map((_, time) => stationValue(table, time, state.station, measure));
    const series = [
      { label: "usual", values: of("usual"), colour: GREY, dashed: true },
      { label: "forecast", values: of("mean"), colour: BLUE },
      { label: "counted", values: of("actual").map((n, time) => (time < data.issue ? n : NaN)), colour: INK, dots },
      { label: "counted later", values: of("actual").map((n, time) => (time < data.issue ? NaN : n)), colour: SAND, dots },
    ];
    const { x, step, height } = drawLines(id, {
      labels: times.map((time) => (time.endsWith(":00") ? time : "")),
      titles: times.map((_, time) => intervalName(time)),
      series,
      band: { low: of("low"), high: of("high") },
    });
    const [issue, bottom] = [x(Math.max(data.issue, 0)) - step / 2, height - PLOT.bottom];
    byId(id).prepend(
      svg("path", { d: `M${x(data.targets[state.horizon])},${PLOT.top}V${bottom}`, stroke: "#fff2cf", "stroke-width": step }),
      svg("path", { d: `M${issue},${PLOT.top - 3}V${bottom}`, stroke: GREY }),
      svg("text", { x: issue, y: PLOT.top - 6, "text-anchor": "middle" }, "issued"),
    );
  });
  const hindsight = tables.actual.subarray(Math.max(data.issue, 0) * N * 2).some(Number.isFinite);
  showLegend("station-legend", [
    ["counted", dotted(INK)],
    ...(hindsight ? [["counted after the issue", dotted(SAND)]] : []),
    ["forecast (the last one made for each interval)", BLUE],
    ["80% band", BAND],
    ["usual", dashes(GREY)],
  ]);
}

// A model's scores over some days, and the profile's on the same days.
function pooled(scores) {
  const rmse = (rows) => Math.sqrt(sum(rows.map((row) => row.cells * row.rmse ** 2)) / sum(rows.map((row) => row.cells)));
  const isTwin = (row) => row.model === "profile" && scores.some(({ day, target }) => day === row.day && target === row.target);
  const banded = scores.filter((row) => row.coverage !== null);
  const coverage = sum(banded.map((row) => row.cells * row.coverage)) / sum(banded.map((row) => row.cells));
  return { rmse: rmse(scores), profile: rmse(data.accuracy.filter(isTwin)), coverage, days: new Set(scores.map((row) => row.day)).size };
}

function drawAccuracy() {
  const scores = data.accuracy.filter((row) => row.target === byId("target").value);
  const [days, models] = ["day", "model"].map((column) => [...new Set(scores.map((row) => row[column]))]);
  const of = (model) => scores.filter((row) => row.model === model);
  const series = models.map((model) => ({
    label: model,
    values: days.map((day) => of(model).find((row) => row.day === day)?.rmse),
    colour: MODEL_COLOURS[model] ?? INK,
    dashed: model === "profile",
    dots: true,
  }));
  drawLines("accuracy", { labels: days.map((day) => day.slice(5)), titles: days, series, digits: 2 });
  showLegend("accuracy-legend", series.map(({ label, colour, dashed }) => [label, dashed ? dashes(colour) : colour]));
  const rows = topOf(models, Infinity, (model) => -pooled(of(model)).rmse).map((model) => {
    const { rmse, profile, coverage, days } = pooled(of(model));
    const name = model + (of(model).some((row) => row.published) ? " (published)" : "");
    return [name, days, number(rmse, 2), model === "profile" ? "" : change(rmse, profile), percent(coverage)];
  });
  showTable("models", ["Model", "Days", "RMSE", "To profile", "In band"], rows);
}
