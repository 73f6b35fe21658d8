// Loads on sections and lines, and their colours.

import { isKnown, largest, number, percent, ranked } from "page/format.js";

// An object for each row of a document's columns.
export const loadsOf = (columns) =>
  columns?.from.map((_, i) => Object.fromEntries(Object.entries(columns).map(([name, values]) => [name, values[i]]))) ??
  [];

// By load where the capacity is known, and by passengers after those.
export const fullestFirst = (horizon) =>
  ranked(
    ranked(loadsOf(horizon.lines ?? horizon.sections), (load) => load.passengers),
    (load) => load.percent,
  );

export const pairName = (now, from, to) => `${now.stations[from].place} → ${now.stations[to].place}`;

export function sectionText(now, { from, to, passengers, percent: load }) {
  return `${pairName(now, from, to)}\n${number(passengers)} passengers${isKnown(load) ? `, ${percent(load)} of capacity` : ""}`;
}

// It spans all horizons, so that stepping through them shows real change. Without capacities nothing is red.
export function loadScale(now) {
  const all = now.horizons.flatMap((horizon) => horizon.sections ?? []);
  const hasCapacity = all.some((sections) => sections.percent.some(isKnown));
  const mostPassengers = largest(all.map((sections) => largest(sections.passengers))) || 1;
  const steps = hasCapacity
    ? [0.3, 0.55, 0.8, 1].map((share) => share * now.site.loadLimit)
    : [0.1, 0.25, 0.45, 0.7].map((share) => Number((share * mostPassengers).toPrecision(2)));
  const [family, show] = hasCapacity ? ["load", percent] : ["flow", (value) => value.toLocaleString("en")];
  const names = [...steps.map((step) => `to ${show(step)}`), "more"];
  return {
    hasCapacity,
    mostPassengers,
    legend: [
      { name: hasCapacity ? "Of capacity:" : "Passengers:" },
      ...names.map((name, step) => ({ name, tone: `${family}-${step}` })),
    ],
    tone(load) {
      const value = hasCapacity ? load.percent : load.passengers;
      return isKnown(value) ? `${family}-${steps.filter((step) => value > step).length}` : "faint";
    },
  };
}
