// Now: the map, the fullest trains, the busiest stations, alerts and closures.

import { byId, chip, fill, fillRanking, fillSegments, html, note } from "page/dom.js";
import { capital, isKnown, number, percent, plural, ranked, signed } from "page/format.js";
import { NetworkMap } from "page/map/map.js";
import { alertNotes } from "page/parts/alerts.js";
import { drawDay } from "page/parts/day-chart.js";
import { busNote, during, eventNote } from "page/parts/events.js";
import { fullestFirst, loadScale, pairName } from "page/parts/loads.js";
import * as stations from "page/parts/stations.js";
import { drawTiles, tile } from "page/parts/tiles.js";
import { drawTrips } from "page/parts/trips.js";
import { chosen, go } from "page/place.js";

const SOON_SECONDS = 6 * 3600;
const map = new NetworkMap("map");

function layers(now) {
  const first = now.map.kind === "none" ? ["station-grid", "Stations"] : ["map", "Map"];
  return stations.chosenHorizon(now).hasTrips ? [first, ["trips", "Trips between stations"]] : [first];
}
const chosenLayer = (now) =>
  chosen(
    "layer",
    layers(now).map(([id]) => id),
  );

export const title = "Now";
export const needs = (now) => [
  "network",
  ...(chosenLayer(now) === "trips" ? [`trips/${now.horizons.indexOf(stations.chosenHorizon(now))}`] : []),
];

// With neither coordinates nor links, nothing says where a station is.
function drawGrid(now, horizon) {
  const card = (key) => ({
    title: now.stations[key].name,
    value: number(stations.volume(horizon, key)),
    text: horizon.closed.stations.includes(key) ? "Closed" : stations.flows(now, horizon, key),
    tone: horizon.closed.stations.includes(key) ? "closed" : stations.departureTone(horizon, key),
    href: stations.stationAddress(now, key),
  });
  fill("station-grid", now.shown.map(card).map(tile));
}

function drawFullest(now, horizon) {
  const [loads, scale] = [fullestFirst(horizon), loadScale(now)];
  const meter = (load) =>
    html("i", { class: "meter", style: `--share: ${load.percent ?? 0}%; --colour: var(--${scale.tone(load)})` });
  const show = (load) => {
    map.pick(load);
    byId("map").scrollIntoView({ block: "nearest" });
  };
  const hasTrains = loads.some(({ perTrain }) => isKnown(perTrain));
  const columns = [
    [
      "Section",
      (load) =>
        html(
          "button",
          { class: "route", onclick: () => show(load) },
          load.line && [chip(load.line), " "],
          pairName(now, load.from, load.to),
        ),
    ],
    hasTrains ? ["Per train", (load) => number(load.perTrain)] : ["Passengers", (load) => number(load.passengers)],
    ...(scale.hasCapacity ? [["Load", (load) => [meter(load), html("b", {}, percent(load.percent))]]] : []),
  ];
  fill("fullest-title", scale.hasCapacity ? "Fullest trains" : "Busiest sections");
  fill("fullest-note", scale.hasCapacity ? "by share of capacity" : "no capacities are loaded");
  fillRanking(
    "fullest",
    columns.map(([name]) => name),
    loads,
    (load) => columns.map(([, cell]) => cell(load)),
  );
}

const changeCell = (horizon, key) =>
  html("span", { class: `toned ${stations.departureTone(horizon, key)}` }, stations.againstUsual(horizon, key));

// In place of the trains, at a site that has no loads.
function drawUnusual(now, horizon) {
  const excess = (key) => stations.volume(horizon, key) - stations.volume(horizon, key, "usual");
  const keys = ranked(
    now.shown.filter((key) => Math.abs(excess(key)) >= 1),
    (key) => Math.abs(excess(key)),
  );
  fill("fullest-title", "Furthest from usual");
  fill("fullest-note", "train loads need links and OD records");
  if (!keys.length)
    return fill("fullest", html("caption", { class: "quiet" }, "This forecast is the usual level itself."));
  fillRanking("fullest", ["Station", "Passengers", "On usual"], keys, (key) => [
    stations.stationLink(now, key),
    signed(excess(key)),
    changeCell(horizon, key),
  ]);
}

function drawBusiest(now, horizon) {
  const header = ["Station", ...now.measures.map(capital), ...(horizon.isUsual ? [] : ["On usual"])];
  fillRanking("busiest", header, stations.busiestFirst(now, horizon), (key) => [
    [stations.stationLink(now, key), horizon.closed.stations.includes(key) && [" ", chip("closed", "closed")]],
    ...now.measures.map((measure) => number(horizon.stations[measure].mean[key])),
    ...(horizon.isUsual ? [] : [changeCell(horizon, key)]),
  ]);
}

function drawNotes(now, horizon, alerts, closures) {
  const coming = during(now.events, now.issue.at, now.issue.at + SOON_SECONDS).filter(
    (event) => !closures.includes(event),
  );
  const inWords = (event) => eventNote(now, event);
  const calm = alerts.length ? [] : [{ tone: "ok", title: "No alerts in this forecast" }];
  const notes = [
    ...closures.map(inWords),
    ...horizon.buses.map((route) => busNote(now, route)),
    ...alerts,
    ...calm,
    ...coming.map(inWords),
  ];
  fill("alert-count", `${plural(now.alerts.length, "alert")}, ${plural(closures.length, "closure")}`);
  fill("alerts", notes.map(note));
}

export function draw(now, network, trips) {
  const [horizon, layer, alerts] = [stations.chosenHorizon(now), chosenLayer(now), alertNotes(now)];
  const closures = during(now.events, now.issue.at, now.horizons.at(-1).start + now.site.intervalSeconds).filter(
    ({ kind }) => kind === "closed",
  );
  drawTiles(now, horizon, alerts, closures);
  fillSegments("layers", layers(now), layer, (id) => go({ layer: id }));
  stations.fillHorizons("now-horizons", now);
  for (const id of ["map", "station-grid", "trips"]) byId(id).hidden = id !== layer;
  if (layer === "station-grid") drawGrid(now, horizon);
  if (layer === "trips") drawTrips(now, trips);
  map.show(now, horizon, stations.chosenStation(now));
  (horizon.sections ? drawFullest : drawUnusual)(now, horizon);
  drawBusiest(now, horizon);
  drawNotes(now, horizon, alerts, closures);
  const [measure] = now.measures;
  drawDay("today-chart", now, network.today, { title: `The network's ${measure}`, measure, events: now.events });
}
