// The summary, and the controls.

const BUSIEST_LISTED = 14;
const scoredTargets = Object.keys(TARGET_NAMES).filter((target) => data.accuracy.some((row) => row.target === target));
const usualFor = (key, measure) => stationValue("usual", data.targets[state.horizon], key, measure);
const busiestSections = () => topOf(sections[state.horizon], BUSIEST_LISTED, (section) => section.passengers);
// A site may count only exits.
const mainMeasure = data.shown.some((key) => Number.isFinite(forecastFor(key, 0))) ? 0 : 1;
const mainWord = ["entries", "exits"][mainMeasure];
const busiestStations = () => topOf(data.shown, BUSIEST_LISTED, (key) => forecastFor(key, mainMeasure));

function compared(value, base, baseName) {
  const points = Math.round(100 * (value / base - 1));
  if (!Number.isFinite(points)) return "";
  return points ? `${Math.abs(points)}% ${points > 0 ? "above" : "below"} ${baseName}` : `the same as ${baseName}`;
}

function drawTiles() {
  const [total, usual] = [forecastFor, usualFor].map((of) => sum(data.shown.map((key) => of(key, mainMeasure))));
  const [station] = busiestStations();
  const tiles = [
    [`Expected ${mainWord}`, number(total), compared(total, usual, "usual")],
    ["Busiest station", `${number(forecastFor(station, mainMeasure))} ${mainWord}`, data.names[station]],
  ];
  if (tables.sections) {
    const [fullest] = hasCapacity ? topOf(sections[state.horizon], 1, (section) => section.factor) : busiestSections();
    const load = hasCapacity ? `${percent(fullest.factor)} of capacity` : `${number(fullest.passengers)} passengers`;
    tiles.push([hasCapacity ? "Fullest section" : "Busiest section", load, pairName(fullest.from, fullest.to)]);
  }
  const published = data.accuracy.filter((row) => row.target === scoredTargets[0] && row.published && row.model !== "profile");
  if (published.length) {
    const { rmse, profile, days } = pooled(published);
    const note = `${scoredTargets[0].replace("od", "OD")}: ${compared(rmse, profile, "the profile")}`;
    tiles.push([`Error on ${days} scored ${days > 1 ? "days" : "day"}`, `RMSE ${number(rmse, 2)}`, note]);
  }
  byId("tiles").replaceChildren(...tiles.map(([title, value, note]) => html("div", {}, title, html("b", {}, value), note)));
}

function drawBusiest() {
  if (tables.sections) {
    const columns = hasCapacity ? 3 : 2;
    const cells = ({ from, to, passengers, factor }) => [pairName(from, to), number(passengers), percent(factor)];
    const rows = busiestSections().map((section) => cells(section).slice(0, columns));
    showTable("busiest", ["Section", "Passengers", "Load"].slice(0, columns), rows);
  } else {
    const cells = (key) => [
      data.names[key],
      ...[0, 1].map((measure) => number(forecastFor(key, measure))),
      change(forecastFor(key, mainMeasure), usualFor(key, mainMeasure)),
    ];
    showTable("busiest", ["Station", "Entries", "Exits", "To usual"], busiestStations().map(cells));
  }
}

function chooseStation(key, scroll) {
  byId("station").value = state.station = key;
  drawMap();
  drawStation();
  if (scroll) byId("station-section").scrollIntoView({ behavior: "smooth", block: "nearest" });
}

function drawAll() {
  state.horizon = byId("horizon").value - 1;
  byId("interval").textContent = intervalName(data.targets[state.horizon]);
  byId("ahead").textContent = `${state.horizon + 1} of ${data.targets.length}`;
  drawTiles();
  drawBusiest();
  chooseStation(state.station);
  if (tables.od) drawMatrix();
  if (scoredTargets.length) drawAccuracy();
}

setUpMap();
if (tables.od) setUpMatrix();
if (scoredTargets.length) {
  byId("target").append(...scoredTargets.map((value) => html("option", { value }, TARGET_NAMES[value])));
  byId("target").onchange = drawAccuracy;
}
[state.station] = busiestStations();
byId("station").onchange = ({ target }) => chooseStation(Number(target.value));
byId("horizon").oninput = drawAll;
addEventListener("resize", drawAll);
drawAll();
document.body.dataset.ready = "";
