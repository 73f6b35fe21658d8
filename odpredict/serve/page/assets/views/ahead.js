// Ahead: a day and the week by hour, for the network, a line or a station; trains needed; events and what-ifs.

import { drawChart } from "page/charts.js";
import { byId, chip, fill, fillSegments, html, note } from "page/dom.js";
import {
  capital,
  dateName,
  day,
  interval,
  isKnown,
  lineName,
  moment,
  number,
  onUsual,
  period,
  range,
  signed,
  sum,
} from "page/format.js";
import { countSeries, differing, hourTicks } from "page/parts/day-chart.js";
import { during, eventMark, eventName, eventNote, eventTone, eventsOf } from "page/parts/events.js";
import { drawPlan } from "page/parts/plan.js";
import { chosen, go, place } from "page/place.js";

const HOUR = 3600;
const MOST_CHIPS = 2;

function scopes(now) {
  const byName = (a, b) => a.name.localeCompare(b.name, undefined, { numeric: true });
  return {
    Network: [{ id: "network", name: "The whole network", document: "network" }],
    Lines: now.lines
      .map((line, i) => ({ id: `line:${line}`, name: lineName(line), document: `line/${i}`, line }))
      .sort(byName),
    Stations: now.shown
      .map((key) => ({
        id: `station:${now.stations[key].id}`,
        name: now.stations[key].name,
        document: `station/${key}`,
        key,
      }))
      .sort(byName),
  };
}

function chosenScope(now) {
  const all = Object.values(scopes(now)).flat();
  return all.find(({ id }) => id === place("scope")) ?? all[0];
}

export const title = "Ahead";
export const needs = (now) => ["week", chosenScope(now).document];

// Replacing the options of an open list would close it.
function fillSelect(id, options, value) {
  const select = byId(id);
  if (options.map((option) => option.textContent).join("") !== select.textContent) fill(select, options);
  Object.assign(select, { value, onchange: () => go({ [id]: select.value || null }) });
}

function drawControls(now, week, { date, scope, measure, scenario }) {
  const option = ({ id, name }) => html("option", { value: id }, name);
  const groups = Object.entries(scopes(now)).filter(([, own]) => own.length);
  fillSelect(
    "scope",
    groups.map(([label, own]) => html("optgroup", { label }, own.map(option))),
    scope.id,
  );
  fillSegments(
    "ahead-measures",
    now.measures.map((each) => [each, capital(each)]),
    measure,
    (each) => go({ measure: each }),
  );
  const whatIfs = week.scenarios.map(({ name }) => ({ id: name, name: `What if: ${name}` }));
  fillSelect("scenario", [{ id: "", name: "No what-if" }, ...whatIfs].map(option), scenario);
  byId("scenario").hidden = !whatIfs.length;
  const { at, status, reason } = week.outlook ?? {};
  const isOld = now.issue.at - at > 30 * HOUR;
  const issued = date && [
    `Outlook of ${moment(at, now.issue.at)} `,
    isOld && chip("old", "warn"),
    status !== "ok" && chip(`${status}: ${reason}`, "warn"),
  ];
  fill(
    "outlook-note",
    issued || "There is no outlook for these days. The nightly flow writes it, and so does odpredict outlook.",
  );
}

const hoursOf = (hours, dayIndex) => hours.times.filter((_, i) => hours.day[i] === dayIndex);

function drawDays(now, { days, hours }, { measure, events, date }) {
  const { mean, low, high, usual } = days[measure];
  const card = (own, i) => {
    const times = hoursOf(hours, i);
    const special = now.specialDays
      .filter((each) => each.date === own)
      .map(({ name, kind }) => chip(name ?? kind, "warn"));
    const chips = [
      ...special,
      ...during(events, times[0], times.at(-1) + HOUR).map((event) => chip(eventName(event), eventTone(event))),
    ];
    return html(
      "button",
      {
        class: `tile ${own === date ? "accent" : ""}`,
        "aria-pressed": own === date,
        onclick: () => go({ day: own === now.issue.day ? null : own }),
      },
      html("small", {}, dateName(own)),
      html("b", {}, number(mean[i]), [" ", html("small", {}, onUsual(mean[i], usual[i]))]),
      html("small", {}, range(low[i], high[i])),
      html("span", {}, chips.slice(0, MOST_CHIPS), chips.length > MOST_CHIPS && chip(`+${chips.length - MOST_CHIPS}`)),
    );
  };
  fill("days", days.dates.map(card));
}

// `keep` tells by its position whether an hour is on the chart.
function hourChart(now, { hours, scenarios }, { measure, events, scenario }, keep) {
  const kept = (values) => values?.filter((_, i) => keep(i));
  const [times, { mean, low, high, usual, counted }] = [kept(hours.times), hours[measure]];
  const whatIf = scenarios[scenario]?.[measure];
  return {
    step: HOUR,
    places: times.map((time) => time + HOUR / 2),
    labels: times.map((time) => `${day(time)} ${interval(time, HOUR)}`),
    ticks: hourTicks(times),
    band: { low: kept(low), high: kept(high) },
    series: [
      { name: "usual", values: kept(differing(usual, mean)), style: "dashes", tone: "quiet" },
      {
        name: "without the what-if",
        values: kept(whatIf && differing(whatIf.before, mean)),
        style: "dotted",
        tone: "warn",
      },
      { name: `what if: ${scenario}`, values: kept(whatIf?.after), style: "line", tone: "warn" },
      { name: "outlook", values: kept(mean), style: "line", tone: "accent" },
      ...countSeries(now, times, kept(counted)),
    ],
    marks: [{ start: now.issue.at, tone: "quiet" }, ...events.map(eventMark)],
  };
}

function scenarioNote(now, { name, start, end, summary }, { scenarios }, { scope, measure, scenario }) {
  const { after = [], before = [] } = scenarios?.[name]?.[measure] ?? {};
  const effect = after.some(isKnown) && `${scope.name}: ${signed(sum(after) - sum(before))} ${measure}`;
  const choose = html(
    "button",
    { onclick: () => go({ scenario: name === scenario ? null : name }) },
    `What if: ${name}`,
  );
  return {
    tone: "warn",
    title: choose,
    when: period(start, end, now.issue.at),
    text: [effect, name === scenario && summary].filter(Boolean).join("\n"),
  };
}

export function draw(now, week, data) {
  const scope = chosenScope(now);
  const scenario = chosen("scenario", ["", ...week.scenarios.map(({ name }) => name)]);
  const view = {
    scope,
    scenario,
    measure: chosen("measure", now.measures),
    events: eventsOf(now, scope),
    date: chosen("day", data.days?.dates ?? []),
  };
  drawControls(now, week, view);
  const whatIfs = week.scenarios.map((each) => scenarioNote(now, each, data, view));
  const notes = [...whatIfs, ...during(view.events, now.issue.at, Infinity).map((event) => eventNote(now, event))];
  fill("coming", (notes.length ? notes : [{ title: "Nothing is listed for these days" }]).map(note));
  for (const id of ["days", "day-chart", "week-chart", "plan-card"]) byId(id).hidden = !data.days;
  if (!data.days) return;
  const dayIndex = data.days.dates.indexOf(view.date);
  const noon = (date, i) => [
    hoursOf(data.hours, i)[hoursOf(data.hours, i).length >> 1],
    dateName(date).split(" ")[0],
  ];
  const lines = scope.line ? [scope.line] : now.stations[scope.key]?.lines;
  const names = new Map(now.stations.map(({ id, place: name }) => [id, name]));
  drawDays(now, data, view);
  drawPlan(
    week.plan.filter(({ line }) => !lines?.length || lines.includes(line)),
    hoursOf(data.hours, dayIndex),
    names,
    dateName(view.date),
  );
  drawChart("day-chart", {
    ...hourChart(now, data, view, (i) => data.hours.day[i] === dayIndex),
    title: `${capital(view.measure)} by hour, ${dateName(view.date)}`,
  });
  drawChart("week-chart", {
    ...hourChart(now, data, view, () => true),
    title: "The week by hour",
    ticks: data.days.dates.map(noon),
    tickRems: 2.2,
  });
}
