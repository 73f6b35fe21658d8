// Charts, drawn by Plotly. Each can be turned into a table of its numbers, for touch and the keyboard.

import { byId, colour, fill, fillSegments, fillTable, html, legendItems, rem } from "page/dom.js";
import { isKnown, number, range } from "page/format.js";

// Plotly reads some HTML in its texts.
export const plain = (text) => String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

const plotters = new WeakMap();
const resizes = new ResizeObserver((entries) => entries.forEach(({ target }) => plotters.get(target)()));

// `figure` gives the traces and the layout, from the node's width. It is called again whenever that changes.
export function plot(node, figure) {
  const draw = () => {
    const { clientWidth: width, clientHeight: height } = node;
    if (!width || !height) return;
    const { traces, layout } = figure(width);
    const font = { family: getComputedStyle(node).fontFamily, size: 0.8 * rem(), color: colour("quiet") };
    const hoverlabel = {
      align: "left",
      bgcolor: colour("raised"),
      bordercolor: colour("faint"),
      font: { ...font, color: colour("ink") },
    };
    const frame = {
      width,
      height,
      font,
      hoverlabel,
      showlegend: false,
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
    };
    Plotly.react(node, traces, { ...frame, ...layout }, { displayModeBar: false, showTips: false });
  };
  if (plotters.has(node)) draw();
  else resizes.observe(node);
  plotters.set(node, draw);
}

// A null goes wherever places are further apart than `step`, so that a night is drawn as a gap.
const withGaps = ({ places, step }, values) =>
  values.flatMap((value, i) => (i && places[i] - places[i - 1] > 1.5 * step ? [null, value] : [value]));

function seriesTrace(chart, { values, style, tone }, size) {
  const [x, y] = [withGaps(chart, chart.places), withGaps(chart, values)];
  const [color, unit] = [colour(tone), rem() / 16];
  const isAlone = (value, i) => isKnown(value) && !isKnown(y[i - 1]) && !isKnown(y[i + 1]);
  const line = { color, width: (style === "line" ? 2.2 : 1.5) * unit, dash: { dashes: "dash", dotted: "dot" }[style] };
  if (style === "dots" || style === "rings") {
    return { x, y, mode: "markers", marker: { color, size, symbol: style === "rings" ? "circle-open" : "circle" } };
  }
  return y.some(isAlone)
    ? { x, y, line, mode: "lines+markers", marker: { color, size: y.map((value, i) => 6 * unit * isAlone(value, i)) } }
    : { x, y, line, mode: "lines" };
}

// One closed shape for each stretch of the band. That of a single value is given some width.
function bandTrace(chart) {
  const [places, low, high] = [chart.places, chart.band.low, chart.band.high].map((values) => withGaps(chart, values));
  const stretches = [[]];
  places.forEach((x, i) => (isKnown(high[i]) ? stretches.at(-1).push([x, low[i], high[i]]) : stretches.push([])));
  const widened = (points) =>
    points.length === 1 ? [-0.3, 0.3].map((side) => points[0].with(0, points[0][0] + side * chart.step)) : points;
  const outline = stretches
    .filter((points) => points.length)
    .map(widened)
    .flatMap((points) => [...points.map(([x, , top]) => [x, top]), ...points.toReversed(), [null, null]]);
  return {
    x: outline.map(([x]) => x),
    y: outline.map(([, y]) => y),
    mode: "none",
    fill: "toself",
    fillcolor: colour("band"),
  };
}

const columns = ({ series, band, digits }) => [
  ...series.map(({ name, values }) => [name, (i) => (isKnown(values[i]) ? number(values[i], digits) : null)]),
  ...(band ? [["80% band", (i) => (isKnown(band.high[i]) ? range(band.low[i], band.high[i]) : null)]] : []),
];

// An unseen trace carries one tip for all the series.
function tipTrace(chart) {
  const lines = (i) => columns(chart).flatMap(([name, text]) => (text(i) ? [`${plain(name)}: ${text(i)}`] : []));
  const hovertext = chart.labels.map((label, i) => [`<b>${plain(label)}</b>`, ...lines(i)].join("<br>"));
  const y = chart.places.map((_, i) => chart.series.map(({ values }) => values[i]).find(isKnown) ?? null);
  return { x: chart.places, y, hovertext, hoverinfo: "text", mode: "markers", marker: { opacity: 0 } };
}

function markShape({ start, end = start, tone }) {
  const look =
    end === start
      ? { type: "line", line: { color: colour(tone), width: rem() / 16 } }
      : { type: "rect", fillcolor: colour(tone), opacity: 0.14, line: { width: 0 } };
  return { x0: start, x1: end, y0: 0, y1: 1, yref: "paper", layer: "below", ...look };
}

// A mark is named only where the name before it has ended.
function markLabels(marks, [first, last], width) {
  const perLetter = (0.5 * rem() * (last - first)) / width;
  let free = first;
  return marks
    .filter(({ name }) => name)
    .toSorted((a, b) => a.start - b.start)
    .flatMap(({ start, name, tone }) => {
      const text = name.length > 22 ? `${name.slice(0, 21)}…` : name;
      const length = perLetter * (text.length + text.replace(/[\0-\u2e7f]/g, "").length + 2);
      const x = Math.min(Math.max(start, first), last - length);
      if (x < free) return [];
      free = x + length;
      return [
        {
          x,
          y: 1,
          yref: "paper",
          xanchor: "left",
          yanchor: "bottom",
          showarrow: false,
          text: plain(text),
          font: { color: colour(tone) },
        },
      ];
    });
}

function figureOf(chart, width) {
  const { places, step, ticks, tickRems = 3.5 } = chart;
  const span = [places[0] - step / 2, places.at(-1) + step / 2];
  const marks = (chart.marks ?? []).filter(({ start, end = start }) => end >= span[0] && start <= span[1]);
  const every = Math.ceil((ticks.length * tickRems * rem()) / (width - 3 * rem()));
  const named = ticks.filter((_, i) => i % every === 0);
  const dotSize = Math.max(0.18 * rem(), Math.min(0.42 * rem(), (0.7 * width) / places.length));
  const drawn = [
    ...(chart.band ? [bandTrace(chart)] : []),
    ...chart.series.map((series) => seriesTrace(chart, series, dotSize)),
  ];
  const axis = { fixedrange: true, zeroline: false, automargin: true, gridcolor: colour("line") };
  const spike = {
    showspikes: true,
    spikemode: "across",
    spikethickness: 1,
    spikedash: "solid",
    spikecolor: colour("faint"),
  };
  return {
    traces: [...drawn.map((trace) => ({ ...trace, hoverinfo: "skip" })), tipTrace(chart)],
    layout: {
      margin: { l: rem(), r: 0.8 * rem(), t: 1.3 * rem(), b: 1.5 * rem(), pad: 0.25 * rem() },
      hovermode: "x",
      dragmode: false,
      xaxis: {
        ...axis,
        ...spike,
        type: "linear",
        range: span,
        showgrid: false,
        tickangle: 0,
        tickvals: named.map(([x]) => x),
        ticktext: named.map(([, text]) => text),
      },
      yaxis: { ...axis, rangemode: "tozero", nticks: 6, tickformat: ",~r" },
      shapes: marks.map(markShape),
      annotations: markLabels(marks, span, width),
    },
  };
}

const asTable = new Set();

// Fills a card. A chart has a `title`; `places` on the x axis, `step` apart, and their `labels`; `ticks` as pairs of
// place and text; `series` with a name, values, style and tone; and perhaps a `band`, `marks` and `digits`.
export function drawChart(id, given) {
  const card = byId(id);
  const chart = {
    ...given,
    series: given.series.filter(({ values }) => values?.some(isKnown)),
    band: given.band?.high.some(isKnown) ? given.band : null,
  };
  if (!card.children.length) {
    const bar = html("div", { class: "bar" }, html("h2"), html("div", { class: "segments" }));
    card.append(
      bar,
      html("div", { class: "plot" }),
      html("div", { class: "legend" }),
      html("div", { class: "scroll" }, html("table")),
    );
  }
  const [bar, picture, legend, numbers] = card.children;
  const isTable = asTable.has(id);
  fill(bar.firstChild, chart.title);
  fillSegments(
    bar.lastChild,
    [
      [false, "Chart"],
      [true, "Table"],
    ],
    isTable,
    (wanted) => {
      wanted ? asTable.add(id) : asTable.delete(id);
      drawChart(id, given);
    },
  );
  [picture.hidden, legend.hidden, numbers.hidden] = [isTable, isTable, !isTable];
  if (isTable) {
    const rows = chart.labels.map((label, i) => [label, ...columns(chart).map(([, text]) => text(i) ?? "–")]);
    return fillTable(numbers.firstChild, ["", ...columns(chart).map(([name]) => name)], rows);
  }
  fill(legend, legendItems([...chart.series, ...(chart.band ? [{ name: "80% band", tone: "band" }] : [])]));
  plot(picture, (width) => figureOf(chart, width));
}
