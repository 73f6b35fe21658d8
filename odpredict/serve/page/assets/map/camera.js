// Panning and zooming, by mouse, touch or keyboard. It looks at a point of the map, whose longer side is 1.

const MOST_ZOOM = 40;
const TAP_PIXELS = 6;
const KEY_PIXELS = 60;

export class Camera {
  zoom = 1;
  centre = null; // null is the middle of the map
  #pointers = new Map();
  #travelled = 0;

  constructor(surface, { onMove, onTap, onHover }) {
    Object.assign(this, { surface, onMove });
    surface.onpointerdown = (event) => {
      if (!this.#pointers.size) this.#travelled = 0;
      this.#pointers.set(event.pointerId, this.#spot(event));
      surface.setPointerCapture(event.pointerId);
    };
    surface.onpointermove = (event) =>
      this.#pointers.has(event.pointerId) ? this.#drag(event) : onHover(this.#spot(event));
    surface.onpointerup = (event) =>
      this.#pointers.delete(event.pointerId) && this.#travelled < TAP_PIXELS && onTap(this.#spot(event));
    surface.onpointercancel = (event) => this.#pointers.delete(event.pointerId);
    surface.onpointerleave = (event) => event.pointerType === "mouse" && onHover(null);
    surface.onkeydown = (event) => this.#press(event);
    surface.onwheel = (event) => {
      event.preventDefault();
      this.zoomBy(event.deltaY < 0 ? 1.25 : 0.8, this.#spot(event));
    };
  }

  // `extent` is the map's width and height, and `margin` the pixels to leave around it.
  frame(extent, margin) {
    const { width, height } = this.surface.getBoundingClientRect();
    this.size = [width, height];
    this.extent = extent;
    this.fit = Math.min(
      ...extent.map((length, axis) => Math.max(this.size[axis] - 2 * margin[axis], 1) / (length || 0.01)),
    );
  }

  get scale() {
    return this.fit * this.zoom;
  }

  project(point) {
    return point.map((at, axis) => this.size[axis] / 2 + this.scale * (at - this.#middle(axis)));
  }

  lookAt(point, zoom = this.zoom) {
    Object.assign(this, { centre: point, zoom });
    this.onMove();
  }

  zoomBy(factor, spot = this.size.map((length) => length / 2)) {
    const zoom = Math.max(1, Math.min(this.zoom * factor, MOST_ZOOM));
    if (zoom === 1 && factor < 1) return this.lookAt(null, 1);
    const drawnIn = 1 - this.zoom / zoom;
    this.#pan(
      spot.map((at, axis) => (this.size[axis] / 2 - at) * drawnIn),
      zoom,
    );
  }

  #middle(axis) {
    return this.centre?.[axis] ?? this.extent[axis] / 2;
  }

  #spot({ clientX, clientY }) {
    const { left, top } = this.surface.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  #pan(pixels, zoom) {
    const within = (at, axis) => Math.max(0, Math.min(at, this.extent[axis]));
    this.lookAt(
      pixels.map((step, axis) => within(this.#middle(axis) - step / this.scale, axis)),
      zoom,
    );
  }

  #drag(event) {
    const [from, to] = [this.#pointers.get(event.pointerId), this.#spot(event)];
    const [, other] = [...this.#pointers].find(([id]) => id !== event.pointerId) ?? [];
    this.#pointers.set(event.pointerId, to);
    this.#travelled += distance(from, to);
    if (this.#travelled < TAP_PIXELS) return;
    if (other) this.zoomBy(distance(to, other) / (distance(from, other) || 1), other);
    else this.#pan(to.map((at, axis) => at - from[axis]));
  }

  #press(event) {
    const step = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] }[event.key];
    const factor = { "+": 1.5, "=": 1.5, "-": 1 / 1.5 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || !(step || factor)) return;
    event.preventDefault();
    step ? this.#pan(step.map((sign) => sign * KEY_PIXELS)) : this.zoomBy(factor);
  }
}

export const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
