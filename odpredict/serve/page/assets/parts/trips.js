// Trips between stations: a heat map on a logarithmic scale, and the busiest pairs.

import { plain, plot } from "page/charts.js";
import { byId, colour, fillRanking, rem } from "page/dom.js";
import { largest, number } from "page/format.js";
import { pairName } from "page/parts/loads.js";

const LONGEST_NAME = 14;

function figure(now, { keys, matrix }, width) {
  const most = largest(matrix.map(largest)) || 1;
  const level = (trips) => Math.log1p(trips / Math.min(1, most / 200));
  const names = keys.map((key) => plain(now.stations[key].name));
  // So many are named as there is room for.
  const every = Math.ceil((1.15 * rem() * keys.length) / (Math.min(width, byId("heat").clientHeight) - 9 * rem()));
  const named = keys.map((key, i) => [names[i], now.stations[key].place]).filter((_, i) => i % every === 0);
  const shortened = (name) => plain(name.length > LONGEST_NAME ? `${name.slice(0, LONGEST_NAME - 1)}…` : name);
  const axis = {
    type: "category",
    tickvals: named.map(([name]) => name),
    ticktext: named.map(([, name]) => shortened(name)),
    ticks: "",
    automargin: true,
    showgrid: false,
    fixedrange: true,
  };
  const marks = [0.001, 0.01, 0.1, 1]
    .map((share) => Number((share * most).toPrecision(1)))
    .filter((trips) => trips >= 0.1);
  const trace = {
    type: "heatmap",
    x: names,
    y: names,
    z: matrix.map((trips) => trips.map(level)),
    customdata: matrix,
    hovertemplate: "<b>%{y} → %{x}</b><br>%{customdata:,.1f} trips<extra></extra>",
    colorscale: ["card", "flow-0", "flow-1", "flow-2", "flow-3", "flow-4"].map((name, i) => [i / 5, colour(name)]),
    colorbar: { thickness: 0.5 * rem(), outlinewidth: 0, tickvals: marks.map(level), ticktext: marks.map(String) },
  };
  const title = (text) => ({ text, standoff: 0.4 * rem() });
  const axes = {
    xaxis: { ...axis, tickangle: -90, title: title("to") },
    yaxis: { ...axis, autorange: "reversed", title: title("from") },
  };
  return { traces: [trace], layout: { margin: { l: 0, r: 0, t: 0, b: 0 }, dragmode: false, ...axes } };
}

export function drawTrips(now, trips) {
  const digits = trips.pairs[0]?.trips < 100 ? 1 : 0;
  fillRanking("pairs", ["Busiest pairs", "Trips"], trips.pairs, (pair) => [
    pairName(now, pair.from, pair.to),
    number(pair.trips, digits),
  ]);
  plot(byId("heat"), (width) => figure(now, trips, width));
}
