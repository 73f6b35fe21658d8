// What all the charts share. Text only ever enters the page as text nodes, so a name can never be markup.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const N = data.names.length;
const tables = Object.fromEntries(
  await Promise.all(Object.entries(data.tables).map(async ([name, packed]) => [name, await unpack(packed)])),
);
const state = { horizon: 0, station: data.shown[0] };

async function unpack(packed) {
  const binary = atob(packed);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"));
  return new Float32Array(await new Response(stream).arrayBuffer());
}

// Measure 0 is entries and 1 is exits. NaN is missing.
const stationValue = (table, time, key, measure) => tables[table][(time * N + key) * 2 + measure];
const forecastFor = (key, measure) => stationValue("mean", data.targets[state.horizon], key, measure);
const intervalName = (time) => `${data.times[time]}–${data.times[time + 1]}`;
const pairName = (from, to) => `${data.names[from]} → ${data.names[to]}`;

const sum = (values) => values.reduce((total, value) => total + (value || 0), 0);
const largest = (values) => values.reduce((most, value) => (value > most ? value : most), 0);
const topOf = (items, count, size) => items.toSorted((a, b) => (size(b) || 0) - (size(a) || 0)).slice(0, count);
const number = (value, digits = 0) =>
  Number.isFinite(value) ? value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits }) : "–";
const percent = (share) => (Number.isFinite(share) ? `${Math.round(100 * share)}%` : "–");
const change = (value, base) => (Math.round(100 * (value / base - 1)) > 0 && base ? "+" : "") + percent(value / base - 1);

// The smallest round number that is at least `value`.
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value || 1));
  return unit * [1, 2, 2.5, 5, 10].find((step) => step * unit >= value);
}

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS(byId("map").namespaceURI, tag), attributes, children);

function showTable(id, header, rows) {
  const row = (tag, cells) => html("tr", {}, ...cells.map((cell) => html(tag, {}, cell)));
  byId(id).replaceChildren(row("th", header), ...rows.map((cells) => row("td", cells)));
}

// Each item is a label, and the CSS background of its swatch if it has one.
function showLegend(id, items) {
  const swatch = (background) => (background ? html("i", { style: `background: ${background}` }) : "");
  byId(id).replaceChildren(...items.map(([label, background]) => html("span", {}, swatch(background), label)));
}

function withTip(node, text) {
  const tip = byId("tip");
  node.onpointermove = (event) => {
    tip.textContent = text(event);
    tip.hidden = false;
    tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20)}px`;
    tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4)}px`;
  };
  node.onpointerleave = () => (tip.hidden = true);
  return node;
}
