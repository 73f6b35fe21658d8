// Trust: the feeds as the runs found them, what needs attention, and accuracy.

import { drawChart } from "page/charts.js";
import { byId, chip, fill, fillSegments, fillTable, html, legendItems, note } from "page/dom.js";
import { capital, change, dateName, isKnown, moment, number, period, plural, ranked, share } from "page/format.js";
import { chosen, go } from "page/place.js";

const TARGETS = { entries: "Entries", exits: "Exits", od: "Trips between stations" };
const STATUS_TONES = { ok: "ok", degraded: "warn", failed: "bad" };
const MODEL_TONES = ["other", "warn", "closed", "bad", "load-1", "ink"];
const KEY = [
  ["complete", "ok"],
  ["incomplete or degraded", "warn"],
  ["failed", "bad"],
  ["no run", "raised"],
];

export const title = "Trust";
export const needs = () => ["trust"];

// Lists of the neighbours that have the same `key`.
function stretches(items, key) {
  const starts = items.flatMap((item, i) => (i && key(item) === key(items[i - 1]) ? [] : [i]));
  return starts.map((start, i) => items.slice(start, starts[i + 1]));
}

const strip = (tones) =>
  html(
    "div",
    { class: "strip" },
    stretches(tones, (tone) => tone).map((own) => html("i", { class: own[0], style: `--count: ${own.length}` })),
  );

function drawFeeds(now, runs) {
  const entry = (name, state, facts, ...rest) =>
    html("div", {}, html("div", { class: "bar" }, html("b", {}, name), state, html("small", {}, facts)), rest);
  const feedEntry = ({ feed, name, arrives, until, faults }) => {
    const tones = runs.map((run) => (run.faults[feed] ? (run.faults[feed].length ? "warn" : "ok") : null));
    const state = faults.length ? chip("incomplete", "warn") : chip("complete", "ok");
    const facts = `${arrives}${until ? ` · up to ${moment(until, now.issue.at)}` : ""}`;
    return entry(
      name,
      state,
      facts,
      tones.some(Boolean) && strip(tones),
      faults.map((fault) => html("p", { class: "toned warn" }, `${capital(fault)}.`)),
    );
  };
  const made = `${runs.filter(({ status }) => status === "ok").length} ok of ${runs.length} due since ${moment(runs[0].at, now.issue.at)}`;
  fill(
    "feeds",
    entry(
      "Forecasts",
      chip(now.issue.status, STATUS_TONES[now.issue.status]),
      made,
      strip(runs.map(({ status }) => STATUS_TONES[status])),
    ),
    now.feeds.map(feedEntry),
    !now.feeds.some(({ feed }) => feed !== "weather") &&
      html("div", { class: "quiet" }, "This run kept no record of its feeds."),
    html("div", { class: "legend" }, legendItems(KEY.map(([name, tone]) => ({ name, tone })))),
  );
}

// A line of `odpredict status` says what is wrong, and then what to do.
function statusNote(line) {
  const [title, ...advice] = line.replaceAll("`", "").split(/(?<=\.) /);
  return { tone: "warn", title, text: advice.join(" ") };
}

function drawAttention(now, { attention, runs }) {
  const troubles = stretches(runs, ({ status, reason }) => `${status} ${reason}`).filter(
    ([{ status }]) => status !== "ok",
  );
  const trouble = (own) => ({
    tone: STATUS_TONES[own[0].status],
    title: `${plural(own.length, "forecast")} ${own[0].status ?? "not issued"}`,
    when: period(own[0].at, own.at(-1).at + now.site.intervalSeconds, now.issue.at),
    text: own[0].reason && `${capital(own[0].reason)}.`,
  });
  const notes = [...(attention ?? []).map(statusNote), ...troubles.toReversed().map(trouble)];
  fill("attention", (notes.length ? notes : [{ tone: "ok", title: "Nothing" }]).map(note));
}

const basis = ({ intervals, days }) => `about ${plural(intervals, "interval")} of ${plural(days, "day")}`;

function verdict(models) {
  const published = models.find(({ isPublished }) => isPublished);
  if (!published) return "Nothing has been scored yet. Each day is scored once its records are in.";
  if (!published.isEnough) return `Too little has been scored to judge by: ${basis(published)}.`;
  const ratio = published.rmse / published.profileRmse;
  const gain = isKnown(ratio)
    ? `, and its RMSE is ${share(Math.abs(ratio - 1))} ${ratio < 1 ? "below" : "above"} the profile's`
    : "";
  return `One interval ahead, the published ${published.model} is off by ${share(published.wmape, 1)} of the passengers${gain}. That rests on ${basis(published)}.`;
}

// A day of which little was scored would look like a good or a bad one, so the chart leaves it out.
function drawErrors(models) {
  const whole = (model) => model.byDay.filter(({ isEnough }) => isEnough);
  const days = [...new Set(models.flatMap(whole).map(({ day }) => day))].sort();
  byId("accuracy-chart").hidden = !days.length;
  if (!days.length) return;
  const places = days.map((day) => Date.parse(day) / 86_400_000);
  const series = models.map((own, i) => ({
    name: own.model,
    values: days.map((day) => whole(own).find((each) => each.day === day)?.rmse ?? null),
    style: own.model === "profile" ? "dashes" : "line",
    tone: own.model === "profile" ? "quiet" : own.isPublished ? "accent" : MODEL_TONES[i % MODEL_TONES.length],
  }));
  const labels = days.map(dateName);
  drawChart("accuracy-chart", {
    title: "RMSE by day; lower is better",
    places,
    labels,
    series,
    step: 1,
    digits: 2,
    ticks: places.map((x, i) => [x, labels[i]]),
    tickRems: 5.5,
  });
}

function drawScores(now, { models, leads }) {
  const errors = ({ rmse, wmape, coverage }) => [number(rmse, 2), share(wmape, 1), share(coverage)];
  const modelCells = (own) => [
    [own.model, own.isPublished && [" ", chip("published", "accent")], html("div", { class: "quiet" }, basis(own))],
    ...errors(own),
    isKnown(own.profileRmse) && own.isEnough ? change(own.rmse / own.profileRmse, 1) : "–",
  ];
  const lead = ({ outlook, horizon }) =>
    outlook
      ? `Outlook, ${horizon === 1 ? "same day" : `${plural(horizon - 1, "day")} ahead`}`
      : `Up to ${(horizon * now.site.intervalSeconds) / 60} minutes`;
  fillTable(
    "models",
    ["Model", "RMSE", "WMAPE", "In band", "On profile"],
    ranked(models, ({ rmse }) => 1 / rmse).map(modelCells),
  );
  fillTable(
    "leads",
    ["Ahead", "RMSE", "WMAPE", "In band"],
    leads.map((own) => [[lead(own), html("div", { class: "quiet" }, basis(own))], ...errors(own)]),
  );
}

export function draw(now, trust) {
  drawFeeds(now, trust.runs);
  drawAttention(now, trust);
  const targets = Object.entries(TARGETS).filter(([target]) => target in trust.accuracy);
  const target = chosen(
    "target",
    targets.map(([id]) => id),
  );
  const scores = trust.accuracy[target] ?? { models: [], leads: [] };
  fillSegments("targets", targets, target, (id) => go({ target: id }));
  fill("verdict", verdict(scores.models));
  byId("models-card").hidden = byId("leads-card").hidden = !target;
  drawScores(now, scores);
  drawErrors(scores.models);
}
