/** What is drawn in the set-up, and its translation to and from the tables of a settings file. */

import { boundsOf, cornersOf } from "./stage.js";

/**
 * @typedef {import("./store.js").Point} Point
 *
 * @typedef {object} Shape
 * @property {"arena" | "grid" | "zone" | "line" | "bar" | "mark"} kind
 * @property {string} name
 * @property {string} form circle, rectangle, polygon, line or point. A grid's is that of its cells.
 * @property {Point[]} points A circle has the two ends of a diameter, and a grid its four corners.
 * @property {number} [count] the animals in an arena, or in each cell
 * @property {string} [anchor]
 * @property {string[]} [directions]
 * @property {number} [rows]
 * @property {number} [columns]
 * @property {number} [size] the percentage of its cell that each arena of a grid spans
 * @property {boolean} [formChosen] whether the user has chosen a grid's form
 * @property {number} [length] of a scale bar
 * @property {string} [unit]
 * @property {(?number)[]} [world] a ground point's position
 */

export const COLOURS = { arena: "#4fd8ff", grid: "#4fd8ff", zone: "#ffd84f", line: "#ff8ad8", bar: "#8dff9a", mark: "#ffa45c" };

/** @param {Point} a @param {Point} b */
export function distance(a, b) {
  return Math.hypot(a[0] - b[0], a[1] - b[1]);
}

/** @param {Point} a @param {Point} b @param {number} share */
function between(a, b, share) {
  return a.map((value, axis) => value + share * (b[axis] - value));
}

/** A grid's arenas, A1 to H12 and so on, row by row. Any other shape stands for itself. @param {Shape} shape @returns {Shape[]} */
export function parts(shape) {
  if (shape.kind !== "grid") return [shape];
  const { points: [a, b, c, d], rows = 1, columns = 1, size = 100, name, count } = shape;
  const at = (/** @type {number} */ x, /** @type {number} */ y) => between(between(a, b, x / columns), between(d, c, x / columns), y / rows);
  return Array.from({ length: rows * columns }, (_, index) => {
    const [row, column, half] = [Math.floor(index / columns), index % columns, size / 200];
    const corners = cornersOf([column + 0.5 - half, row + 0.5 - half, column + 0.5 + half, row + 0.5 + half]).map(([x, y]) => at(x, y));
    const [[x, y], radius] = [at(column + 0.5, row + 0.5), Math.min(distance(corners[0], corners[1]), distance(corners[1], corners[2])) / 2];
    const label = `${name && `${name}_`}${"A".repeat(Math.floor(row / 26))}${String.fromCharCode(65 + (row % 26))}${column + 1}`;
    const round = shape.form === "circle";
    return { kind: "arena", name: label, count, form: round ? "circle" : "polygon", points: round ? [[x - radius, y], [x + radius, y]] : corners };
  });
}

/** Wells are round, but long cells are tubes or lanes. @param {Shape} grid */
export function likelyForm({ points: [a, b, c], rows = 1, columns = 1 }) {
  const ratio = distance(a, b) / columns / (distance(b, c) / rows);
  return ratio > 2 || ratio < 0.5 ? "rectangle" : "circle";
}

/** @param {Shape} shape @returns {Point[]} */
function outline({ form, points }) {
  if (form !== "circle") return form === "rectangle" ? cornersOf(boundsOf(points)) : points;
  const [[x, y], radius] = [between(points[0], points[1], 0.5), distance(points[0], points[1]) / 2];
  return Array.from({ length: 48 }, (_, k) => [x + radius * Math.cos((k * Math.PI) / 24), y + radius * Math.sin((k * Math.PI) / 24)]);
}

/** Whether a point is in a shape's bounds, or within `slack` of a line. @param {Shape} shape @param {Point} at @param {number} slack */
export function touches(shape, at, slack) {
  const [a, b] = shape.points;
  if (shape.form === "line") return Math.sqrt((distance(a, at) + distance(at, b)) ** 2 - distance(a, b) ** 2) < 2 * slack;
  const [x1, y1, x2, y2] = boundsOf(shape.kind === "grid" ? shape.points : outline(shape));
  return at[0] > x1 - slack && at[0] < x2 + slack && at[1] > y1 - slack && at[1] < y2 + slack;
}

/** @param {import("./stage.js").Pen} pen @param {Shape} shape @param {{chosen?: boolean, faint?: boolean}} options */
export function drawShape(pen, shape, { chosen = false, faint = false } = {}) {
  const [colour, opacity, [a, b]] = [COLOURS[shape.kind], faint ? 0.9 : 1, shape.points];
  for (const part of parts(shape)) {
    const corners = outline(part);
    const [x1, y1, x2] = boundsOf(corners);
    pen.path(corners, "#000", { width: faint ? 2.5 : 4, opacity: faint ? 0.2 : 0.45 });
    pen.path(corners, colour, { width: faint ? 1 : 2, fill: chosen ? 0.12 : 0, opacity });
    if (faint || (shape.kind === "grid" && (x2 - x1) * pen.scale[0] < 34)) continue;
    if (shape.kind === "grid") pen.tag(part.name.split("_").at(-1) ?? "", [(x1 + x2) / 2, y1], colour, true, 0.85);
    else if (shape.kind === "bar") pen.tag(`${shape.length ?? "?"} ${shape.unit}`, between(a, b, 0.5), colour, true);
    else if (shape.kind === "mark") pen.tag(part.name, [x1 + 8 / pen.scale[0], y1], colour);
    else pen.tag(part.name, corners.reduce((top, each) => (each[1] < top[1] ? each : top)), colour);
  }
  if (faint) return;
  if (shape.kind === "grid" && chosen) pen.path(shape.points, colour, { width: 1, dashed: true });
  if (shape.kind === "line" && distance(a, b)) {
    const along = between([0, 0], [b[0] - a[0], b[1] - a[1]], 1 / distance(a, b) / pen.scale[0]);
    shape.directions?.forEach((name, index) => {
      const [x, y] = between(a, b, 0.5);
      const at = (/** @type {number} */ on, /** @type {number} */ out) =>
        [x + (index ? -1 : 1) * (on * along[0] - out * along[1]), y + (index ? -1 : 1) * (on * along[1] + out * along[0])];
      pen.path([at(14, 0), at(14, 24), at(8, 17), at(14, 24), at(20, 17)], colour, { closed: false });
      pen.tag(name, at(14, 46), colour, true);
    });
  }
  if (chosen || shape.kind === "mark") shape.points.forEach((point) => pen.dot(point, chosen ? "#fff" : colour));
}

/** @param {any} value @returns {any} */
function rounded(value) {
  return Array.isArray(value) ? value.map(rounded) : Math.round(value * 10) / 10;
}

/** The places, scale and ground of a settings file. A scale with no bar is not among them. @param {Shape[]} shapes */
export function toTables(shapes) {
  const named = (/** @type {string} */ kind) =>
    Object.fromEntries(shapes.flatMap(parts).filter((shape) => shape.kind === kind).map((shape) => {
      const { form, points, count, anchor, directions } = shape;
      const circle = form === "circle" && [...between(points[0], points[1], 0.5), distance(points[0], points[1]) / 2];
      return [shape.name, { [form]: rounded(circle || (form === "rectangle" ? boundsOf(points) : points)), count, anchor, directions }];
    }));
  const bar = shapes.find(({ kind, length }) => kind === "bar" && length);
  const marks = shapes.filter(({ kind, world }) => kind === "mark" && world?.every((value) => value !== null));
  const { unit, anchor } = marks[0] ?? {};
  return {
    arenas: named("arena"),
    zones: named("zone"),
    lines: named("line"),
    ground: marks.length < 4 ? undefined : { picture: rounded(marks.map(({ points }) => points[0])), world: marks.map(({ world }) => world), unit, anchor },
    ...(bar && { scale: +(distance(bar.points[0], bar.points[1]) / (bar.length ?? 1)).toPrecision(6), unit: bar.unit }),
  };
}

/** @param {Record<string, any>} table @returns {Shape[]} */
export function fromTables(table) {
  const places = /** @type {const} */ (["arena", "zone", "line"]).flatMap((kind) =>
    Object.entries(table[`${kind}s`] ?? {}).map(([name, { count, anchor, directions, ...rest }]) => {
      const [[form, numbers]] = Object.entries(rest);
      const [x, y, third, fourth] = numbers;
      const points = form === "circle" ? [[x - third, y], [x + third, y]] : form === "rectangle" ? [[x, y], [third, fourth]] : numbers;
      return { kind, name, form, points, count, anchor, directions };
    }));
  const { picture = [], world, unit, anchor } = table.ground ?? {};
  const marks = picture.map((/** @type {Point} */ point, /** @type {number} */ index) =>
    ({ kind: "mark", name: `${index + 1}`, form: "point", points: [point], world: world[index], unit, anchor }));
  return [...places, ...marks];
}
