// An issue's alerts in words. Those about one thing in several intervals are one note, which gives the gravest.

import { number, period, share } from "page/format.js";
import { pairName } from "page/parts/loads.js";
import { stationLink } from "page/parts/stations.js";

function words(now, { kind, measure, station, to, value, usual }) {
  switch (kind) {
    case "network":
      return { tone: "bad", title: "The whole network", text: `At ${share(value / usual)} of the ${measure} expected` };
    case "crowded_section":
      return { tone: "bad", title: pairName(now, station, to), text: `Up to ${share(value)} of capacity` };
    case "busy_station":
      return {
        tone: "warn",
        title: stationLink(now, station),
        text: `Expects ${number(value)} ${measure}, usually ${number(usual)}`,
      };
    default:
      return {
        tone: "warn",
        title: stationLink(now, station),
        text: `Counted ${number(value)} ${measure}, forecast ${number(usual)}`,
      };
  }
}

export function alertNotes(now, alerts = now.alerts) {
  const groups = Map.groupBy(alerts, ({ kind, measure, station, to }) => [kind, measure, station, to].join());
  const notes = [...groups.values()].map((group) => {
    const starts = group.map(({ start }) => start);
    return {
      ...words(now, group[0]),
      when: period(Math.min(...starts), Math.max(...starts) + now.site.intervalSeconds, now.issue.at),
    };
  });
  return notes.toSorted((a, b) => (b.tone === "bad") - (a.tone === "bad"));
}
