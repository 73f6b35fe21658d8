// Closures, crowds and adjustments, in words and as marks on a chart.

import { capital, lineName, number, period, plural } from "page/format.js";
import { pairName } from "page/parts/loads.js";

const TONES = { closed: "closed", crowd: "other", adjust: "accent" };

function where(now, { station, to, line }) {
  const stations = [station, to]
    .filter((key) => key !== null)
    .map((key) => now.stations[key].place)
    .join(" – ");
  return stations ? stations + (line ? ` (${lineName(line)})` : "") : line ? lineName(line) : "The whole network";
}

export const eventName = ({ name, category, kind }) =>
  name ?? capital(category ?? { closed: "closure", crowd: "crowd", adjust: "adjustment" }[kind]);
export const eventTone = ({ kind }) => TONES[kind];
export const eventMark = (event) => ({
  start: event.start,
  end: event.end,
  tone: eventTone(event),
  name: eventName(event),
});
export const during = (events, start, end) => events.filter((event) => event.end > start && event.start < end);

export function eventNote(now, event) {
  const place = where(now, event);
  const [title, text] = {
    closed: [`Closed: ${place}`, event.name],
    crowd: [eventName(event), event.attendance ? `${place}, ${number(event.attendance)} attending` : place],
    adjust: [eventName(event), `${place}: the forecast is multiplied by ${Number(event.factor?.toPrecision(4))}`],
  }[event.kind];
  return { tone: eventTone(event), title, text, when: period(event.start, event.end, now.issue.at) };
}

export const busNote = (now, { from, to, passengers, buses }) => ({
  tone: "closed",
  title: `Buses: ${pairName(now, from, to)}`,
  text: `${plural(buses, "departure")} in the interval, for ${number(passengers)} passengers`,
});

// Those of the network (no `line` or `key`), a line or a station.
export function eventsOf(now, { line, key }) {
  const keys = (event) => [event.station, event.to].filter((each) => each !== null);
  const isOnLine = (event, name) =>
    event.line ? event.line === name : keys(event).some((each) => now.stations[each].lines.includes(name));
  const isAt = (event) =>
    keys(event).includes(key) ||
    event.cutsOff.includes(key) ||
    (!keys(event).length && now.stations[key].lines.includes(event.line));
  const concerns = (event) =>
    (!keys(event).length && !event.line) || (line ? isOnLine(event, line) : key === undefined || isAt(event));
  return now.events.filter(concerns);
}
