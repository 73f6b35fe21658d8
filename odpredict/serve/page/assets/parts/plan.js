// The trains that each line needs in each hour of a day.

import { byId, chip, fill, fillTable, html } from "page/dom.js";
import { clock, interval, isKnown, largest, number, plural } from "page/format.js";

const isShort = ({ needed, trains }) => isKnown(trains) && needed > trains;
const timetabled = (trains) => number(trains, Number.isInteger(trains) ? 0 : 1);

// `hours` are the starts of the day's hours.
export function drawPlan(plan, hours, names, dayName) {
  const rows = plan.filter(({ start }) => hours.includes(start));
  const hasNeeds = rows.some(({ needed }) => isKnown(needed));
  const [most, short] = [largest(rows.map(({ passengers }) => passengers)) || 1, rows.filter(isShort).length];
  const detail = (hour) =>
    `${interval(hour.start, 3600)}: ${number(hour.passengers)} passengers from ${names.get(hour.peak_from)} to ${names.get(hour.peak_to)}` +
    (isKnown(hour.needed) ? `, who need ${plural(hour.needed, "train")}` : "") +
    (isKnown(hour.trains) ? `. The timetable has ${timetabled(hour.trains)}.` : ".");
  const cell = (hour) => {
    const look = { class: isShort(hour) ? "short" : null, style: `--share: ${hour.passengers / most}` };
    const text = hasNeeds ? [number(hour.needed), html("small", {}, timetabled(hour.trains))] : number(hour.passengers);
    return html("button", { ...look, onclick: () => fill("plan-detail", detail(hour)) }, text);
  };
  const directions = [...Map.groupBy(rows, ({ line, towards }) => JSON.stringify([line, towards])).values()];
  const cells = (own) => [
    [own[0].line && [chip(own[0].line), " "], `to ${names.get(own[0].towards)}`],
    ...hours.map((start) => own.filter((hour) => hour.start === start).map(cell)),
  ];
  fill(
    "plan-title",
    hasNeeds ? "Trains needed" : "Passengers on each line's busiest section",
    `, ${dayName} `,
    short > 0 && chip(`${plural(short, "hour")} short`, "bad"),
  );
  fill(
    "plan-note",
    hasNeeds
      ? "needed, over timetabled; choose an hour for its busiest section"
      : "a service file with train_capacity turns these into trains",
  );
  fillTable("plan", ["Line", ...hours.map((start) => clock(start).slice(0, 2))], directions.map(cells));
  if (byId("plan").dataset.day !== dayName) fill("plan-detail");
  byId("plan").dataset.day = dayName;
  byId("plan-card").hidden = !rows.length;
}
