// Finding a station by a part of its name, its id or an alias.

import { byId, fill, html } from "page/dom.js";
import { ranked } from "page/format.js";
import { go } from "page/place.js";

const MOST_FOUND = 8;
const folded = (text) =>
  text
    .normalize("NFKD")
    .replace(/[\p{M}\s]/gu, "")
    .toLowerCase();

function matches(now, typed) {
  const fit = (name) => (name === typed ? 3 : name.startsWith(typed) ? 2 : Number(name.includes(typed)));
  const best = ({ id, place, aliases }) => Math.max(...[id, place, ...aliases].map(folded).map(fit));
  return ranked(now.shown.map((key) => now.stations[key]).filter(best), best).slice(0, MOST_FOUND);
}

export function setUpSearch(currentNow) {
  const [box, found] = [byId("search"), byId("found")];
  const input = box.querySelector("input");
  const choose = ({ id }) => {
    [input.value, found.hidden] = ["", true];
    input.blur();
    go({ view: "station", station: id });
  };
  const option = (station) =>
    html("button", { onclick: () => choose(station) }, station.name, " ", html("small", {}, station.lines.join(", ")));
  input.oninput = () => {
    found.hidden = !input.value.trim() || !currentNow()?.issue;
    const options = found.hidden ? [] : matches(currentNow(), folded(input.value)).map(option);
    fill(found, options.length ? options : html("small", {}, "No station has that name."));
  };
  box.onkeydown = (event) => {
    const stops = [input, ...found.querySelectorAll("button")];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) stops[stops.indexOf(event.target) + step]?.focus();
    if (step) event.preventDefault();
    if (event.key === "Enter" && event.target === input && !event.isComposing) stops[1]?.click();
    if (event.key === "Escape") found.hidden = true;
  };
  addEventListener("pointerdown", ({ target }) => box.contains(target) || (found.hidden = true));
}
