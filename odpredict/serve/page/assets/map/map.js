// The network map. Each direction of a section is drawn on its right-hand side.

import { byId, fill, html, legendItems, rem, svg } from "page/dom.js";
import { largest, ranked } from "page/format.js";
import { Camera, distance } from "page/map/camera.js";
import { labels } from "page/map/labels.js";
import { loadScale, loadsOf, sectionText } from "page/parts/loads.js";
import { DEPARTURES, departure, stationText, volume } from "page/parts/stations.js";
import { go } from "page/place.js";

const line = ([[x1, y1], [x2, y2]], attributes) => svg("line", { x1, y1, x2, y2, ...attributes });
const between = ([a, b], share) => a.map((at, axis) => at + share * (b[axis] - at));
const SPACING_REMS = 4; // between neighbours, when the map turns to a station

function distanceToLine(spot, [a, b]) {
  const along = ((spot[0] - a[0]) * (b[0] - a[0]) + (spot[1] - a[1]) * (b[1] - a[1])) / (distance(a, b) ** 2 || 1);
  return distance(spot, between([a, b], Math.max(0, Math.min(along, 1))));
}

export class NetworkMap {
  #isDue = false;
  #stops = [];
  #strokes = [];

  constructor(id) {
    this.surface = svg("svg", {
      tabindex: 0,
      role: "img",
      "aria-label": "Network map. Arrow keys move it; plus and minus zoom.",
    });
    this.readout = html("p", { class: "readout", "aria-live": "polite" });
    this.legend = html("div", { class: "legend" });
    this.camera = new Camera(this.surface, {
      onMove: () => this.#drawSoon(),
      onHover: (spot) => this.#read(spot && this.#find(spot)),
      onTap: (spot) => this.#tap(this.#find(spot)),
    });
    const button = (sign, name, factor) =>
      html("button", { "aria-label": name, onclick: () => this.camera.zoomBy(factor) }, sign);
    const zoom = html("div", { class: "zoom" }, button("+", "Zoom in", 1.6), button("−", "Zoom out", 1 / 1.6));
    fill(id, html("div", { class: "canvas" }, this.surface, zoom, this.readout), this.legend);
    new ResizeObserver(() => this.#drawSoon()).observe(byId(id).firstChild);
  }

  // A newly `chosen` station is brought into view.
  show(now, horizon, chosen) {
    const isNewChoice = chosen !== this.chosen;
    Object.assign(this, { now, horizon, chosen, scale: loadScale(now), sections: loadsOf(horizon.sections) });
    this.keys = now.shown.filter((key) => now.stations[key].point);
    this.biggest = largest(now.horizons.flatMap((each) => this.keys.map((key) => volume(each, key)))) || 1;
    const lengths = now.tracks
      .map((ends) => this.#points(ends))
      .filter(Boolean)
      .map(([a, b]) => distance(a, b));
    this.spacing =
      lengths.filter(Boolean).sort((a, b) => a - b)[lengths.length >> 2] ?? 0.5 / Math.sqrt(this.keys.length);
    fill(this.legend, legendItems(this.#key()));
    this.#frame();
    if (isNewChoice && now.stations[chosen]?.point) this.#reveal(now.stations[chosen].point);
    this.#draw();
  }

  pick({ from, to }) {
    this.picked = { from, to };
    const ends = this.#points([from, to]);
    if (ends) this.#reveal(between(ends, 0.5));
    this.#drawSoon();
  }

  #key() {
    const { now, horizon } = this;
    const unplaced = now.shown.length - this.keys.length;
    const bubbles = [{ name: "Circles grow with entries and exits." }, ...(horizon.isUsual ? [] : DEPARTURES)];
    return [
      ...(horizon.sections ? [...this.scale.legend, { name: "Each direction is on its right." }] : bubbles),
      (horizon.closed.tracks.length || horizon.closed.stations.length) && {
        name: "closed",
        tone: "closed",
        style: "dashes",
      },
      now.map.kind === "schematic" && { name: "Schematic: not to scale." },
      now.map.isMagnified && { name: "The centre is enlarged." },
      unplaced && { name: `Not shown: ${unplaced} with no coordinates.` },
    ].filter(Boolean);
  }

  #points(keys) {
    const points = keys.map((key) => this.now.stations[key].point);
    return points.every(Boolean) ? points : null;
  }

  #spots(keys) {
    return this.#points(keys)?.map((point) => this.camera.project(point));
  }

  #frame() {
    const extent = [0, 1].map((axis) => largest(this.keys.map((key) => this.now.stations[key].point[axis])));
    this.camera.frame(extent, [2.2 * rem(), 1.8 * rem()]);
  }

  #reveal(point) {
    const zoom = Math.max(this.camera.zoom, Math.min((SPACING_REMS * rem()) / (this.spacing * this.camera.fit), 8));
    if (zoom > 1.3 || this.camera.centre) this.camera.lookAt(point, zoom);
  }

  #drawSoon() {
    if (this.#isDue || !this.now) return;
    this.#isDue = true;
    requestAnimationFrame(() => {
      this.#isDue = false;
      this.#draw();
    });
  }

  #stroke(section, unit) {
    const ends = this.#spots([section.from, section.to]);
    if (!ends) return [];
    const [[x1, y1], [x2, y2]] = ends;
    const width = unit * (0.3 + 0.8 * (section.passengers / this.scale.mostPassengers) ** 0.7);
    const aside = (width / 2 + 0.05 * unit) / (distance(...ends) || 1);
    return [{ section, width, ends: ends.map(([x, y]) => [x + (y1 - y2) * aside, y + (x2 - x1) * aside]) }];
  }

  #stop(key, unit, alerted) {
    const { now, horizon } = this;
    const size = Math.sqrt(volume(horizon, key) / this.biggest);
    const radius = horizon.sections ? unit * (0.38 + 0.65 * size) : Math.max(unit, 0.45 * rem()) * (0.25 + 2 * size);
    const [isChosen, isClosed] = [key === this.chosen, horizon.closed.stations.includes(key)];
    const halo = isChosen ? "accent" : alerted.has(key) ? "warn" : null;
    const [spot] = this.#spots([key]);
    return {
      key,
      name: now.stations[key].place,
      spot,
      radius,
      size,
      halo,
      isChosen,
      isClosed,
      isUrgent: Boolean(halo) || isClosed,
    };
  }

  #mark({ key, spot: [cx, cy], radius: r, halo, isClosed }) {
    const bubble = this.horizon.sections
      ? { class: "stop" }
      : { class: "stop bubble", style: `--colour: var(--${departure(this.horizon, key).tone})` };
    const arm = Math.max(r, 0.35 * rem());
    return [
      halo && svg("circle", { cx, cy, r: r + 0.4 * rem(), class: `halo ${halo}` }),
      svg("circle", { cx, cy, r, "data-key": key, ...bubble }),
      isClosed &&
        [1, -1].map((side) =>
          line(
            [
              [cx - arm, cy - side * arm],
              [cx + arm, cy + side * arm],
            ],
            { class: "cross" },
          ),
        ),
    ];
  }

  #draw() {
    if (!this.surface.checkVisibility()) return;
    this.#frame();
    const { now, horizon, picked } = this;
    const unit = Math.max(0.22 * rem(), Math.min(0.3 * this.spacing * this.camera.scale, 0.7 * rem()));
    const ends = (pairs) => pairs.map((pair) => this.#spots(pair)).filter(Boolean);
    const alerted = new Set(now.alerts.filter((alert) => alert.to === null).map((alert) => alert.station));
    const loaded = ranked(
      this.sections.filter(({ passengers }) => passengers > 0),
      (section) => -(section.percent ?? section.passengers),
    );
    this.#strokes = loaded.flatMap((section) => this.#stroke(section, unit));
    this.#stops = ranked(
      this.keys.map((key) => this.#stop(key, unit, alerted)),
      (stop) => stop.size + stop.isUrgent + 2 * stop.isChosen,
    );
    const marked = this.#strokes.find(({ section }) => section.from === picked?.from && section.to === picked?.to);
    const alongTracks = horizon.sections
      ? ends(now.tracks).flatMap((pair) => [0.2, 0.4, 0.6, 0.8].map((share) => between(pair, share)))
      : [];
    fill(
      this.surface,
      ends(now.walks).map((pair) => line(pair, { class: "walk" })),
      ends(now.tracks).map((pair) => line(pair, { class: "track" })),
      marked && line(marked.ends, { class: "picked", "stroke-width": marked.width + rem() }),
      this.#strokes.map(({ section, ends, width }) =>
        line(ends, { class: "load", stroke: `var(--${this.scale.tone(section)})`, "stroke-width": width }),
      ),
      ends(horizon.closed.tracks).map((pair) => line(pair, { class: "cut" })),
      this.#stops.map((stop) => this.#mark(stop)),
      labels(this.#stops, alongTracks, this.camera.size),
    );
    this.#read((this.marked = marked));
  }

  #find(spot) {
    const nearest = (items, gap, reach) =>
      ranked(
        items.filter((item) => gap(item) < reach),
        (item) => -gap(item),
      )[0];
    const stop = (reach) => nearest(this.#stops, (each) => distance(spot, each.spot) - each.radius, reach);
    return (
      stop(0.25 * rem()) ??
      nearest(this.#strokes, (each) => distanceToLine(spot, each.ends), 0.9 * rem()) ??
      stop(rem())
    );
  }

  #read(pointed) {
    const found = pointed ?? this.marked;
    this.surface.style.cursor = pointed && pointed !== this.marked ? "pointer" : "";
    this.readout.textContent = !found
      ? ""
      : found.section
        ? sectionText(this.now, found.section)
        : stationText(this.now, this.horizon, found.key);
  }

  #tap(found) {
    if (found && !found.section) return go({ view: "station", station: this.now.stations[found.key].id });
    this.picked = found?.section;
    this.#draw();
  }
}
