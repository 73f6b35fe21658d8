// A station: its intervals with band and count, charts around now, and why it differs from the usual.

import { byId, chip, fill, fillSegments, fillTable, html, note, row } from "page/dom.js";
import {
  capital,
  change,
  clock,
  dateName,
  interval,
  isKnown,
  largest,
  lineName,
  number,
  range,
  ranked,
  signed,
  sum,
} from "page/format.js";
import { NetworkMap } from "page/map/map.js";
import { alertNotes } from "page/parts/alerts.js";
import { drawDay } from "page/parts/day-chart.js";
import { during, eventNote, eventsOf } from "page/parts/events.js";
import { busiestFirst, chosenHorizon, chosenStation, fillHorizons } from "page/parts/stations.js";
import { address, chosen, go } from "page/place.js";

const CAUSES = {
  calendar: "Holidays and season",
  events: "Crowds and closures",
  weather: "Weather",
  recent_days: "The last days",
  today: "Today so far",
  adjustment: "Planners' adjustment",
};
const PAST_ROWS = 5;
const NEAR_INTERVALS = 30;
const map = new NetworkMap("station-map");
let firstChoice;

// Until one is chosen, the busiest when the view was first opened stays.
function shownStation(now) {
  if (!now.shown.includes(firstChoice)) [firstChoice] = busiestFirst(now, now.horizons[0]);
  return chosenStation(now) ?? firstChoice;
}

export const title = "Station";
export const needs = (now) => [`station/${shownStation(now)}`];

function drawIntervals(now, today, horizon) {
  const first = today.times.indexOf(now.horizons[0].start);
  const times = today.times.filter((time, i) => i >= first - PAST_ROWS && time <= now.horizons.at(-1).start);
  const cells = (measure, i) => {
    const { mean, low, high, counted } = today[measure];
    const isOutside =
      isKnown(counted[i]) && isKnown(low[i]) && (counted[i] < Math.round(low[i]) || counted[i] > Math.round(high[i]));
    return [
      html("b", {}, number(mean[i])),
      html("small", {}, range(low[i], high[i])),
      html("span", { class: isOutside ? "toned warn" : null }, number(counted[i])),
    ];
  };
  const line = (time) => {
    const look = { class: time === horizon.start ? "chosen" : time < now.issue.at ? "muted" : null };
    return row([clock(time), ...now.measures.flatMap((measure) => cells(measure, today.times.indexOf(time)))], look);
  };
  fillTable(
    "horizons",
    ["From", ...now.measures.flatMap((measure) => [capital(measure), "Band", "Count"])],
    times.map(line),
  );
}

function drawWhy(now, today, horizon) {
  const i = today.times.indexOf(horizon.start);
  const values = (name) => now.measures.map((measure) => today[measure][name]?.[i] ?? null);
  const isTelling = (value) => Math.abs(value) > 0.5;
  const most = largest(Object.keys(CAUSES).flatMap(values).map(Math.abs));
  const bar = (value) =>
    html("i", { class: `push ${value > 0 ? "warn" : "accent"}`, style: `width: ${(3 * Math.abs(value)) / most}rem` });
  const part = ([cause, name]) =>
    row([name, ...values(cause).map((value) => (isTelling(value) ? [bar(value), signed(value)] : "0"))], {
      class: values(cause).some(isTelling) ? null : "muted",
    });
  fillTable(
    "why",
    [interval(horizon.start), ...now.measures.map(capital)],
    [
      ["An ordinary day", ...values("usual").map((value) => number(value))],
      ...Object.entries(CAUSES).map(part),
      row(["Forecast", ...values("mean").map((value) => number(value))], { class: "sum" }),
    ],
  );
}

function drawDays(now, days) {
  if (!days) return fill("station-days", html("caption", { class: "quiet" }, "There is no outlook for these days."));
  const total = (name, i) => sum(now.measures.map((measure) => days[measure][name]?.[i]));
  const cells = (date, i) => {
    const [cause] = ranked(Object.keys(CAUSES), (each) => Math.abs(total(each, i)));
    const isTelling = Math.abs(total(cause, i)) > 0.05 * total("usual", i);
    const isUsual = !Object.keys(CAUSES).some((each) => total(each, i));
    return [
      [dateName(date), isTelling && html("div", { class: "quiet" }, `${CAUSES[cause]} ${signed(total(cause, i))}`)],
      ...now.measures.map((measure) => number(days[measure].mean[i])),
      isUsual ? "–" : change(total("mean", i), total("usual", i)),
    ];
  };
  fillTable("station-days", ["Day", ...now.measures.map(capital), "On usual"], days.dates.map(cells));
}

export function draw(now, { today, days }) {
  const [key, horizon] = [shownStation(now), chosenHorizon(now)];
  const [station, events] = [now.stations[key], eventsOf(now, { key })];
  const hasForecast = now.measures.some((measure) => isKnown(horizon.stations[measure].mean[key]));
  fill("station-name", station.name);
  fill(
    "station-facts",
    station.lines.map((line) => chip(lineName(line))),
    horizon.closed.stations.includes(key) && chip("Closed", "closed"),
    !hasForecast && chip("No forecast", "warn"),
  );
  byId("by-hour").href = address({ view: "ahead", scope: `station:${station.id}` });
  const spans =
    today.times.length > 2 * NEAR_INTERVALS
      ? [
          ["near", "Around now"],
          ["day", "Whole day"],
        ]
      : [["day"]];
  const span = chosen(
    "span",
    spans.map(([id]) => id),
  );
  fillSegments("spans", spans, span, (id) => go({ span: id }));
  fillHorizons("station-horizons", now);
  drawIntervals(now, today, horizon);
  drawWhy(now, today, horizon);
  const alerts = alertNotes(
    now,
    now.alerts.filter((alert) => alert.station === key || alert.to === key),
  );
  const ofToday = during(events, today.times[0], today.times.at(-1) + now.site.intervalSeconds);
  fill("station-notes", [...ofToday.map((event) => eventNote(now, event)), ...alerts].map(note));
  drawDays(now, days);
  for (const measure of ["entries", "exits"]) byId(`${measure}-chart`).hidden = !now.measures.includes(measure);
  for (const measure of now.measures) {
    drawDay(`${measure}-chart`, now, today, {
      title: capital(measure),
      measure,
      events,
      reach: span === "near" ? NEAR_INTERVALS : Infinity,
    });
  }
  byId("station-map-card").hidden = !station.point;
  if (station.point) map.show(now, horizon, key);
}
