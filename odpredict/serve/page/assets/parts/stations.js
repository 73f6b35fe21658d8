// What the views say about a station at a horizon, and which of each is chosen.

import { fillSegments, html } from "page/dom.js";
import { change, clock, lineName, number, ranked, sum } from "page/format.js";
import { address, chosen, go, place } from "page/place.js";

const [FEWER, USUAL, MORE, FAR_MORE] = [
  { name: "under usual", tone: "faint" },
  { name: "near usual", tone: "load-1" },
  { name: "20% over", tone: "load-2" },
  { name: "50% over", tone: "load-4" },
];
export const DEPARTURES = [FEWER, USUAL, MORE, FAR_MORE];

// Gives each station a `name`: that of its `place`, with its line or else its id where others are called the same.
export function nameStations(now) {
  const open = Map.groupBy(
    now.shown.map((key) => now.stations[key]),
    ({ place: name }) => name,
  );
  for (const station of now.stations) {
    const [namesakes, [line]] = [open.get(station.place) ?? [], station.lines];
    const suffix =
      line && namesakes.filter(({ lines }) => lines[0] === line).length === 1 ? lineName(line) : station.id;
    station.name = namesakes.length > 1 ? `${station.place} (${suffix})` : station.place;
  }
}

// Entries and exits together, of the `mean` or the `usual`.
export const volume = (horizon, key, table = "mean") =>
  sum(Object.values(horizon.stations).map((measure) => measure[table][key]));
export const busiestFirst = (now, horizon) => ranked(now.shown, (key) => volume(horizon, key));

// A difference that chance alone often gives is none.
export function departure(horizon, key) {
  const [mean, usual] = [volume(horizon, key), volume(horizon, key, "usual")];
  if (Math.abs(mean - usual) < 3 * Math.sqrt(usual + 1)) return USUAL;
  return mean > 1.5 * usual ? FAR_MORE : mean > 1.2 * usual ? MORE : mean < 0.8 * usual ? FEWER : USUAL;
}

export const departureTone = (horizon, key) =>
  new Map([
    [MORE, "warn"],
    [FAR_MORE, "bad"],
  ]).get(departure(horizon, key)) ?? "";
export const againstUsual = (horizon, key) => change(volume(horizon, key), volume(horizon, key, "usual"));
export const flows = (now, horizon, key) =>
  now.measures.map((measure) => `${number(horizon.stations[measure].mean[key])} ${measure}`).join(", ");
export const stationText = (now, horizon, key) =>
  `${now.stations[key].name}\n${horizon.closed.stations.includes(key) ? "Closed" : flows(now, horizon, key)}`;

export const stationAddress = (now, key) => address({ view: "station", station: now.stations[key].id });
export const stationLink = (now, key) => html("a", { href: stationAddress(now, key) }, now.stations[key].name);
export const chosenStation = (now) => now.shown.find((key) => now.stations[key].id === place("station"));

export const chosenHorizon = (now) =>
  now.horizons[
    chosen(
      "horizon",
      now.horizons.map((_, i) => i + 1),
    ) - 1
  ];

export function fillHorizons(id, now) {
  const options = now.horizons.map(({ start }, i) => [i + 1, clock(start)]);
  fillSegments(id, options, now.horizons.indexOf(chosenHorizon(now)) + 1, (horizon) => go({ horizon }));
}
