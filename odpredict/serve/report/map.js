// The network map. Each direction of a section is drawn on its right-hand side.

const NO_LOAD = "#c3cad4";
const MAP_MARGIN = 36;
const MOST_LABELS = 45;
const camera = { zoom: 1, x: 0, y: 0 };

const sections = data.targets.map((_, horizon) => {
  const count = (tables.sections?.length ?? 0) / 4 / data.targets.length;
  return Array.from({ length: count }, (_, place) => {
    const [from, to, passengers, factor] = tables.sections.subarray(4 * (horizon * count + place));
    return { from, to, passengers, factor };
  });
});
const hasCapacity = sections[0].some((section) => !isNaN(section.factor));
// Without capacities nothing is known to be crowded, so nothing is red.
const LOAD_COLOURS = hasCapacity
  ? ["#a5c8e1", "#5b9fc4", "#f2c14e", "#ee8133", "#c4292f"]
  : ["#a9d6d0", "#5fb0c6", "#3479bd", "#4a3fa8", "#5c136b"];
// Scales span all horizons, so that moving the slider shows real change.
const mostPassengers = largest(sections.flat().map((section) => section.passengers)) || 1;
const stationSize = (time, key) => sum([0, 1].map((measure) => stationValue("mean", time, key, measure)));
const biggestStation = largest(data.targets.flatMap((time) => data.shown.map((key) => stationSize(time, key)))) || 1;
const loadSteps = hasCapacity
  ? [0.3, 0.55, 0.8, 1].map((share) => share * data.loadLimit)
  : [0.2, 0.4, 0.6, 0.8].map((share) => Number((share * mostPassengers).toPrecision(2)));

function loadColour({ passengers, factor }) {
  const value = hasCapacity ? factor : passengers;
  return isNaN(value) || !passengers ? NO_LOAD : LOAD_COLOURS[loadSteps.filter((step) => value > step).length];
}

function screenPoints() {
  const { width, height } = byId("map").getBoundingClientRect();
  const extent = [0, 1].map((axis) => largest(data.points.map((point) => point[axis])) || 0.01);
  const scale = camera.zoom * Math.min((width - 2 * MAP_MARGIN) / extent[0], (height - 2 * MAP_MARGIN) / extent[1]);
  return data.points.map(([x, y]) => [
    width / 2 + camera.x + scale * (x - extent[0] / 2),
    height / 2 + camera.y + scale * (y - extent[1] / 2),
  ]);
}

function sectionLine(section, points, unit) {
  const [[x1, y1], [x2, y2]] = [points[section.from], points[section.to]];
  const width = unit * (0.25 + 1.1 * (section.passengers / mostPassengers) ** 0.7);
  const aside = (width / 2 + 0.3) / (Math.hypot(x2 - x1, y2 - y1) || 1);
  const transform = `translate(${(y1 - y2) * aside} ${(x2 - x1) * aside})`;
  const line = svg("line", { x1, y1, x2, y2, transform, stroke: loadColour(section), "stroke-width": width });
  const factor = isNaN(section.factor) ? "" : `, ${percent(section.factor)} of capacity`;
  return withTip(line, () => `${pairName(section.from, section.to)}\n${number(section.passengers)} passengers${factor}`);
}

function stationDot(key, [cx, cy], unit) {
  const share = stationSize(data.targets[state.horizon], key) / biggestStation;
  const r = unit * (0.22 + (tables.sections ? 0.65 : 2) * Math.sqrt(share));
  const dot = svg("circle", { cx, cy, r, class: key === state.station ? "chosen" : "", "data-key": key });
  if (!tables.sections) dot.style.fill = "#5b9fc4b0";
  dot.onclick = () => chooseStation(key, true);
  return withTip(dot, () => `${data.names[key]}\n${number(forecastFor(key, 0))} entries, ${number(forecastFor(key, 1))} exits`);
}

// The busiest stations are named first, wherever there is room. Zooming in makes room for more.
function stationLabels(points, unit) {
  const { width, height } = byId("map").getBoundingClientRect();
  const ruler = Object.assign(document.createElement("canvas").getContext("2d"), { font: "11px system-ui" });
  const visible = data.shown.filter((key) => points[key].every((at, axis) => at > 0 && at < [width, height][axis]));
  const alongTrack = ([a, b]) => [1 / 3, 2 / 3].map((share) => points[a].map((at, axis) => at + share * (points[b][axis] - at)));
  const taken = [...visible.map((key) => points[key]), ...data.links.flatMap(alongTrack)].map(([x, y]) => [x - 2, y - 2, 4, 4]);
  const isFree = ([x, y, w, h]) =>
    x > 0 && x + w < width && !taken.some(([x2, y2, w2, h2]) => x < x2 + w2 && x2 < x + w && y < y2 + h2 && y2 < y + h);
  const size = (key) => (key === state.station ? Infinity : stationSize(data.targets[0], key));
  let room = MOST_LABELS;
  return topOf(visible, Infinity, size).flatMap((key) => {
    if (!room) return [];
    const [[x, y], w, gap] = [points[key], ruler.measureText(data.names[key]).width + 4, unit + 3];
    const corners = [[x + gap, y - 7], [x - gap - w, y - 7], [x - w / 2, y - gap - 14], [x - w / 2, y + gap]];
    const boxes = corners.map((corner) => [...corner, w, 14]);
    const box = boxes.find(isFree) ?? (key === state.station && boxes[0]);
    if (!box) return [];
    taken.push(box);
    room--;
    return [svg("text", { x: box[0] + 2, y: box[1] + 11 }, data.names[key])];
  });
}

function drawMap() {
  const points = screenPoints();
  const unit = Math.min(8, 3 + (26 * camera.zoom) / Math.sqrt(data.shown.length + 10) - 0.5);
  const track = ([from, to]) => svg("path", { d: `M${points[from]}L${points[to]}`, stroke: NO_LOAD, "stroke-width": 2 });
  const quietFirst = topOf(sections[state.horizon], Infinity, (section) => -section.passengers);
  byId("map").replaceChildren(
    ...(tables.sections ? quietFirst.map((section) => sectionLine(section, points, unit)) : data.links.map(track)),
    ...data.shown.map((key) => stationDot(key, points[key], unit)),
    ...stationLabels(points, unit),
  );
}

function setUpMap() {
  const zoomBy = (factor) => {
    const zoom = Math.max(1, Math.min(camera.zoom * factor, 32));
    const kept = zoom > 1 ? zoom / camera.zoom : 0;
    Object.assign(camera, { zoom, x: camera.x * kept, y: camera.y * kept });
    drawMap();
  };
  byId("zoom-in").onclick = () => zoomBy(1.6);
  byId("zoom-out").onclick = () => zoomBy(1 / 1.6);
  let pressed = null;
  byId("map").onpointerdown = (event) => (pressed = { x: event.clientX, y: event.clientY, from: { ...camera } });
  byId("map").onpointermove = (event) => {
    if (!pressed || !event.buttons) return (pressed = null);
    const [dx, dy] = [event.clientX - pressed.x, event.clientY - pressed.y];
    if (Math.hypot(dx, dy) < 4) return; // a click by an unsteady hand
    Object.assign(camera, { x: pressed.from.x + dx, y: pressed.from.y + dy });
    drawMap();
  };
  const show = hasCapacity ? percent : (value) => number(value, mostPassengers < 50 ? 1 : 0);
  const labels = [...loadSteps.map((step) => `to ${show(step)}`), "more"];
  const scale = [[hasCapacity ? "Of capacity:" : "Passengers:"], ...labels.map((label, step) => [label, LOAD_COLOURS[step]])];
  const loads = tables.sections ? [...scale, ["Each direction is drawn on its right."]] : [["Circles grow with entries and exits."]];
  showLegend("map-legend", loads);
}
