// The row of headline figures.

import { fill, html } from "page/dom.js";
import { capital, interval, isKnown, moment, number, onUsual, percent, plural, range } from "page/format.js";
import { fullestFirst, pairName } from "page/parts/loads.js";
import { busiestFirst, stationAddress, volume } from "page/parts/stations.js";
import { address } from "page/place.js";

export const tile = ({ title, value, unit, text, tone = "", href }) =>
  html(
    href ? "a" : "div",
    { class: `tile ${tone}`, href },
    html("small", {}, title),
    html("b", {}, value, unit && [" ", html("small", {}, unit)]),
    html("span", {}, text),
  );

function totalTile(horizon, measure) {
  const { mean, low, high, usual } = horizon.total[measure];
  const comparison = !horizon.isUsual && onUsual(mean, usual);
  const text = [isKnown(low) && range(low, high), comparison].filter(Boolean).join(" · ");
  return { title: `${capital(measure)}, ${interval(horizon.start)}`, value: number(mean), text };
}

function loadTile(now, horizon) {
  const [load] = fullestFirst(horizon);
  if (!load) return null;
  const text = pairName(now, load.from, load.to);
  if (!isKnown(load.percent))
    return { title: "Busiest section", value: number(load.passengers), unit: "passengers", text };
  const tone = load.percent > now.site.loadLimit ? "bad" : load.percent > 0.8 * now.site.loadLimit ? "warn" : "";
  return { title: "Fullest trains", value: percent(load.percent), unit: "of capacity", text, tone };
}

function stationTile(now, horizon) {
  const [key] = busiestFirst(now, horizon);
  if (key === undefined) return null;
  const unit = now.measures.length > 1 ? "in and out" : now.measures[0];
  return {
    title: "Busiest station",
    value: number(volume(horizon, key)),
    unit,
    text: now.stations[key].name,
    href: stationAddress(now, key),
  };
}

function alertTile(now, notes, closures) {
  const tone = notes[0]?.tone ?? (closures.length ? "closed" : "");
  const text = closures.length ? plural(closures.length, "closure") : "No closure";
  const places = new Set(now.alerts.map(({ station, to }) => `${station} ${to}`)).size;
  return {
    title: "Alerts",
    value: number(now.alerts.length),
    unit: places < now.alerts.length ? `at ${plural(places, "place")}` : "",
    text,
    tone,
  };
}

function feedTile(now) {
  const feeds = now.feeds.filter(({ feed }) => feed !== "weather");
  const [faulty, href] = [feeds.filter(({ faults }) => faults.length), address({ view: "trust" })];
  if (!feeds.length) return null;
  const title = "Feeds, as this run found them";
  if (faulty.length)
    return { title, href, tone: "warn", value: "Incomplete", text: faulty.map(({ name }) => name).join(", ") };
  return {
    title,
    href,
    value: "Complete",
    text: feeds[0].until ? `${feeds[0].name} to ${moment(feeds[0].until, now.issue.at)}` : "",
  };
}

export function drawTiles(now, horizon, notes, closures) {
  const totals = now.measures.map((measure) => totalTile(horizon, measure));
  fill(
    "tiles",
    [...totals, loadTile(now, horizon), stationTile(now, horizon), alertTile(now, notes, closures), feedTile(now)]
      .filter(Boolean)
      .map(tile),
  );
}
