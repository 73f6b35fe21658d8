// A day by interval: counts, the forecast and its band, the outlook beyond it, and the usual.

import { drawChart } from "page/charts.js";
import { clock, interval, isKnown } from "page/format.js";
import { eventMark } from "page/parts/events.js";

export const hourTicks = (times) =>
  times.filter((time) => clock(time).endsWith(":00")).map((time) => [time, clock(time)]);

// Where the forecast is the usual itself, drawing both would only suggest a comparison.
export const differing = (usual, mean) =>
  usual.some((value, i) => isKnown(value) && !(Math.abs(value - mean[i]) < 0.02)) ? usual : null;

// A look at the past also has the counts that the issue could not know.
export function countSeries(now, times, counted) {
  const part = (isLater) => counted.map((value, i) => (times[i] >= now.issue.at === isLater ? value : null));
  return [
    { name: "counted", values: part(false), style: "dots", tone: "ink" },
    { name: "counted later", values: part(true), style: "rings", tone: "ink" },
  ];
}

// `reach` is the number of intervals to show on either side of the issue.
export function drawDay(id, now, today, { title, measure, events, reach = Infinity }) {
  const [step, issued] = [now.site.intervalSeconds, now.issue.at];
  const near = (values) => values?.filter((_, i) => Math.abs(today.times[i] - issued) <= reach * step);
  const times = near(today.times);
  const { mean, low, high, usual, counted, outlook } = Object.fromEntries(
    Object.entries(today[measure]).map(([name, values]) => [name, near(values)]),
  );
  drawChart(id, {
    title,
    step,
    places: times.map((time) => time + step / 2),
    labels: times.map((time) => interval(time)),
    ticks: hourTicks(times),
    band: { low, high },
    series: [
      {
        name: "usual",
        values: differing(
          usual,
          mean.map((value, i) => value ?? outlook?.[i]),
        ),
        style: "dashes",
        tone: "quiet",
      },
      {
        name: "outlook",
        values: outlook?.map((value, i) => (isKnown(mean[i]) || times[i] < issued ? null : value)),
        style: "dotted",
        tone: "accent",
      },
      { name: "forecast", values: mean, style: "line", tone: "accent" },
      ...countSeries(now, times, counted),
    ],
    marks: [{ start: issued, tone: "quiet" }, ...events.map(eventMark)],
  });
}
