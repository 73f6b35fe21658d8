// The OD heat map: a pixel for each pair, on a logarithmic scale.

const HEAT = [[255, 255, 255], [205, 228, 240], [104, 172, 207], [38, 98, 168], [38, 34, 104]];
const AXIS_LABELS = 24;
const PAIRS_LISTED = 20;
const mostTrips = tables.od ? largest(tables.od) || 1 : 0;
const faintTrips = Math.min(1, mostTrips / 200);
const tripsOf = (origin, destination) => tables.od[(state.horizon * N + origin) * N + destination];
const heatLevel = (trips) => Math.round((255 * Math.log1p(trips / faintTrips)) / Math.log1p(mostTrips / faintTrips));
const palette = Array.from({ length: 256 }, (_, level) => {
  const at = (level / 256) * (HEAT.length - 1);
  const [low, high] = HEAT.slice(Math.floor(at));
  return [...low.map((channel, i) => Math.round(channel + (at % 1) * (high[i] - channel))), 255];
});

function drawMatrix() {
  const size = data.shown.length;
  const image = new ImageData(size, size);
  let busiest = [];
  let floor = 0;
  data.shown.forEach((origin, row) => {
    data.shown.forEach((destination, column) => {
      const trips = tripsOf(origin, destination);
      image.data.set(palette[heatLevel(trips)], 4 * (row * size + column));
      if (trips > floor) busiest.push({ origin, destination, trips });
    });
    busiest = topOf(busiest, PAIRS_LISTED, (pair) => pair.trips);
    floor = busiest[PAIRS_LISTED - 1]?.trips ?? 0;
  });
  Object.assign(byId("matrix"), { width: size, height: size }).getContext("2d").putImageData(image, 0, 0);
  const rows = busiest.map((pair) => [pairName(pair.origin, pair.destination), number(pair.trips, mostTrips < 100 ? 1 : 0)]);
  showTable("pairs", ["Origin → destination", "Trips"], rows);
}

function setUpMatrix() {
  const size = data.shown.length;
  data.shown.forEach((key, place) => {
    if (place % Math.ceil(size / AXIS_LABELS)) return;
    const at = (100 * (place + 0.5)) / size;
    byId("origins").append(html("span", { style: `top: ${at}%` }, data.names[key]));
    byId("destinations").append(html("span", { style: `right: ${100 - at}%` }, data.names[key]));
  });
  withTip(byId("matrix"), ({ offsetX, offsetY, target }) => {
    const keyAt = (offset) => data.shown[Math.max(0, Math.min(size - 1, Math.floor((size * offset) / target.clientWidth)))];
    const pair = [offsetY, offsetX].map(keyAt);
    return `${pairName(...pair)}\n${number(tripsOf(...pair), 1)} trips`;
  });
  const steps = [0.01, 0.03, 0.1, 0.3, 1].map((share) => Number((share * mostTrips).toPrecision(2)));
  const swatch = (trips) => `rgb(${palette[heatLevel(Math.min(trips, mostTrips))].slice(0, 3)})`;
  showLegend("matrix-legend", [["Trips:"], ...steps.map((trips) => [trips.toLocaleString("en"), swatch(trips)])]);
}
