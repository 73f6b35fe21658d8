// Stations' names, wherever there is room. Zooming in makes room for more.

import { rem, svg } from "page/dom.js";
import { ranked } from "page/format.js";

const SQUARE_REMS_A_LABEL = 45;
const ruler = document.createElement("canvas").getContext("2d");

const overlap = ([x, y, w, h], [x2, y2, w2, h2]) => x < x2 + w2 && x2 < x + w && y < y2 + h2 && y2 < y + h;

// `stops` come in order of importance, each with a `name`, `spot` and `radius`. One that `isUrgent` is named even
// over the drawing, though never over another name. `obstacles` are spots to keep clear.
export function labels(stops, obstacles, [width, height]) {
  const unit = rem();
  ruler.font = `${0.8 * unit}px ${getComputedStyle(document.body).fontFamily}`;
  const inView = ([x, y]) => x > 0 && y > 0 && x < width && y < height;
  const square = ([x, y], half) => [x - half, y - half, 2 * half, 2 * half];
  const visible = stops.filter(({ spot }) => inView(spot));
  const drawing = [
    ...visible.map(({ spot, radius }) => square(spot, radius)),
    ...obstacles.filter(inView).map((spot) => square(spot, 0.15 * unit)),
  ];
  const written = [[width - 2.4 * unit, 0, 2.4 * unit, 5 * unit]]; // the zoom buttons
  const most = (width * height) / unit ** 2 / SQUARE_REMS_A_LABEL;
  return visible.flatMap(({ name, spot: [x, y], radius, isUrgent, isChosen }) => {
    if (written.length > Math.max(most, 14) && !isUrgent) return [];
    const [w, h, gap] = [ruler.measureText(name).width * (isChosen ? 1.1 : 1) + 0.2 * unit, unit, radius + 0.3 * unit];
    const [left, right, above, below] = [x - gap - w, x + gap, y - gap - h, y + gap];
    const corners = [
      [right, y - h / 2],
      [left, y - h / 2],
      [x - w / 2, above],
      [x - w / 2, below],
      [right, above],
      [right, below],
      [left, above],
      [left, below],
    ];
    const boxes = corners
      .map((corner) => [...corner, w, h])
      .filter((box) => inView(box) && inView([box[0] + w, box[1] + h]));
    const unwritten = boxes.filter((box) => !written.some((other) => overlap(box, other)));
    const covered = (each) => drawing.filter((other) => overlap(each, other)).length;
    const box = isUrgent
      ? ranked(unwritten, (each) => 1 / (1 + covered(each)))[0]
      : unwritten.find((each) => !covered(each));
    if (!box) return [];
    written.push(box);
    return [svg("text", { x: box[0] + 0.1 * unit, y: box[1] + 0.78 * h, class: isChosen ? "chosen" : null }, name)];
  });
}
