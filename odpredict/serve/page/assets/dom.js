// Building the page. Text only ever enters it as text nodes, so a name can never be markup.

export const byId = (id) => document.getElementById(id);
export const rem = () => parseFloat(getComputedStyle(document.documentElement).fontSize);
export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function made(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (value !== undefined && value !== null) node.setAttribute(name, value);
  }
  node.append(...present(children));
  return node;
}

export const html = (tag, attributes = {}, ...children) => made(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  made(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Replaces a node's content. The keyboard's focus stays on the control with the same text, or else in the same place.
export function fill(target, ...children) {
  const node = typeof target === "string" ? byId(target) : target;
  const controls = () => [...node.querySelectorAll("a, button")];
  const focused = document.activeElement;
  const position = node.contains(focused) ? controls().indexOf(focused) : -1;
  node.replaceChildren(...present(children));
  if (position < 0) return;
  const same = controls().find((control) => control.textContent === focused.textContent);
  (same ?? controls()[position])?.focus({ preventScroll: true });
}

export const row = (cells, attributes = {}) =>
  html(
    "tr",
    attributes,
    cells.map((cell) => html("td", {}, cell)),
  );

// Each of `rows` is a list of cells, or a `row`.
export function fillTable(target, header, rows) {
  const head = html(
    "thead",
    {},
    html(
      "tr",
      {},
      header.map((title) => html("th", { scope: "col" }, title)),
    ),
  );
  fill(
    target,
    head,
    html(
      "tbody",
      {},
      rows.map((cells) => (Array.isArray(cells) ? row(cells) : cells)),
    ),
  );
}

const FIRST_ROWS = 20;
const opened = new Set();

// A ranking, whose further rows are a press away.
export function fillRanking(id, header, items, cellsOf) {
  const isCut = items.length > FIRST_ROWS && !opened.has(id);
  const onclick = () => opened.add(id) && fillRanking(id, header, items, cellsOf);
  const more = html(
    "td",
    { colspan: header.length },
    html("button", { class: "more", onclick }, `Show all ${items.length}`),
  );
  const rows = (isCut ? items.slice(0, FIRST_ROWS) : items).map(cellsOf);
  fillTable(id, header, isCut ? [...rows, html("tr", {}, more)] : rows);
}

// `options` are pairs of a value and its label.
export function fillSegments(target, options, chosen, choose) {
  const button = ([value, label]) =>
    html("button", { "aria-pressed": value === chosen, onclick: () => choose(value) }, label);
  fill(target, options.length > 1 && options.map(button));
}

export const chip = (text, tone = "") => html("span", { class: `chip ${tone}` }, text);

export const note = ({ tone, title, when, text }) =>
  html(
    "li",
    { class: tone },
    html("div", {}, html("b", {}, title), when && html("time", {}, when)),
    text && html("p", {}, text),
  );

// Each item has a `name`, and for its swatch a colour's name in `tone` and a `style`.
export const legendItems = (items) =>
  items.map(({ name, tone, style }) =>
    html("span", {}, tone && html("i", { class: style, style: `--colour: var(--${tone})` }), name),
  );
