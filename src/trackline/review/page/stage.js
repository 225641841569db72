/** The picture: zooming, panning and pointing, and a pen that draws in the video's coordinates. */

import { beforePaint, byId, cleared } from "./dom.js";
import { player } from "./player.js";
import { colourOf, store } from "./store.js";

/**
 * @typedef {import("./store.js").Point} Point
 * @typedef {{move: (at: Point) => void, end: (moved: boolean) => void}} Drag
 */

const canvas = /** @type {HTMLCanvasElement} */ (byId("stage"));
const MOST_ZOOM = 40;

export const stage = {
  /** 1 shows the whole picture. */
  zoom: 1,
  /** The point of the video in the middle of the canvas, as shares of its width and height. */
  middle: [0.5, 0.5],
  overlays: true,
  pointer: /** @type {?Point} */ (null),
  tab: /** @type {?import("./store.js").Tab} */ (null),
};

/** Screen pixels for one of the video, across and down. */
export function scales() {
  const { size, aspect } = store.state.video;
  const fit = Math.min(canvas.clientWidth / (size[0] * aspect), canvas.clientHeight / size[1]);
  return [stage.zoom * fit * aspect, stage.zoom * fit];
}

/** The screen position of the video's top left corner. */
function origin() {
  const [room, scale] = [[canvas.clientWidth, canvas.clientHeight], scales()];
  return store.state.video.size.map((side, axis) => room[axis] / 2 - stage.middle[axis] * side * scale[axis]);
}

/** @param {MouseEvent} event @returns {Point} */
function pointOf(event) {
  const [corner, scale] = [origin(), scales()];
  return [event.offsetX, event.offsetY].map((value, axis) => (value - corner[axis]) / scale[axis]);
}

/** Set the view, keeping the picture in it. @param {number} zoom @param {number[]} middle */
export function look(zoom, middle = stage.middle) {
  stage.zoom = Math.max(1, Math.min(MOST_ZOOM, zoom));
  const [room, scale] = [[canvas.clientWidth, canvas.clientHeight], scales()];
  stage.middle = store.state.video.size.map((side, axis) => {
    const half = Math.min(0.5, room[axis] / (2 * side * scale[axis]));
    return Math.max(half, Math.min(1 - half, middle[axis]));
  });
  player.zoomed = stage.zoom > 1.3;
  redraw();
}

/** Zoom to a box, so that the view is `room` times as large. @param {import("./store.js").Box} box @param {number} room */
export function lookAt([x1, y1, x2, y2], room) {
  const [width, height] = store.state.video.size;
  const [across, down] = [x2 - x1, y2 - y1].map((side, axis) => Math.max(room * side, Math.min(width, height) / 4) * scales()[axis]);
  look(stage.zoom * Math.min(canvas.clientWidth / across, canvas.clientHeight / down), [(x1 + x2) / 2 / width, (y1 + y2) / 2 / height]);
}

export class Pen {
  /** @param {CanvasRenderingContext2D} context */
  constructor(context) {
    this.context = context;
    this.corner = origin();
    this.scale = scales();
    /** The left, top and right of each tag so far. @type {number[][]} */
    this.tags = [];
  }

  /** @param {Point} point */
  place([x, y]) {
    return /** @type {[number, number]} */ ([this.corner[0] + x * this.scale[0], this.corner[1] + y * this.scale[1]]);
  }

  /**
   * @param {Point[]} points
   * @param {string} colour
   * @param {{width?: number, closed?: boolean, dashed?: boolean, fill?: number, opacity?: number}} options
   */
  path(points, colour, { width = 2, closed = true, dashed = false, fill = 0, opacity = 1 } = {}) {
    const { context } = this;
    context.beginPath();
    for (const point of points) context.lineTo(...this.place(point));
    if (closed) context.closePath();
    context.strokeStyle = context.fillStyle = colour;
    context.lineWidth = width;
    context.setLineDash(dashed ? [5, 4] : []);
    context.globalAlpha = fill;
    if (fill) context.fill();
    context.globalAlpha = opacity;
    context.stroke();
    context.globalAlpha = 1;
  }

  /** @param {Point} point @param {string} colour */
  dot(point, colour, radius = 5) {
    const { context } = this;
    context.beginPath();
    context.arc(...this.place(point), radius, 0, 2 * Math.PI);
    context.setLineDash([]);
    Object.assign(context, { fillStyle: colour, strokeStyle: "#10131a", lineWidth: 1.5 });
    context.fill();
    context.stroke();
  }

  /** Text on a plate that stands on a point, or is centred on it. It moves aside rather than hide another.
   * @param {string} text @param {Point} point @param {string} colour */
  tag(text, point, colour, centred = false, opacity = 1) {
    const { context } = this;
    const width = context.measureText(text).width + 8;
    const [x, y] = this.place(point);
    let [left, top] = centred ? [x - width / 2, y - 8] : [x - 1, y > 0 ? Math.max(0, y - 16) : y - 16];
    for (let tries = 0; tries < 2 && !centred; tries++) {
      left = this.tags.find(([x1, y1, x2]) => Math.abs(y1 - top) < 12 && x1 < left + width - 4 && left < x2 - 4)?.[2] ?? left;
    }
    this.tags.push([left, top, left + width]);
    Object.assign(context, { fillStyle: colour, globalAlpha: opacity });
    context.fillRect(left, top, width, 16);
    context.fillStyle = "#10131a";
    context.fillText(text, left + 4, top + 8.5);
    context.globalAlpha = 1;
  }

  /** The frame's tracks or masks. If some ids are `chosen`, the others are dimmed. @param {number[]} chosen */
  marks(chosen, dim = 0.45) {
    const { rows = [], corners, keypoints, trail = [] } = player.shot?.marks ?? {};
    /** @type {Map<number, Point[]>} */
    const trails = new Map(rows.map(([id, x1, y1, x2, y2]) => [id, [[(x1 + x2) / 2, (y1 + y2) / 2]]]));
    for (let k = 0; k < trail.length; k += 3) trails.get(trail[k])?.push([trail[k + 1], trail[k + 2]]);
    const order = [...rows.keys()].sort((a, b) => +chosen.includes(rows[a][0]) - +chosen.includes(rows[b][0]));
    for (const index of order) {
      const [id, left, top, right, bottom, faint] = rows[index];
      const [colour, isChosen] = [colourOf(id), chosen.includes(id)];
      const opacity = chosen.length && !isChosen ? dim : 1;
      const pad = right > left ? 0 : 7 / this.scale[0];
      const outline = corners && corners[index][0][0] > -1e5 ? corners[index] : cornersOf([left - pad, top - pad, right + pad, bottom + pad]);
      if (trail.length) this.path(trails.get(id) ?? [], colour, { closed: false, width: isChosen ? 2 : 1, opacity: 0.7 * opacity });
      if (isChosen) this.path(outline, "#fff", { width: 5, opacity: 0.8, dashed: faint > 0 });
      this.path(outline, colour, { width: isChosen ? 3 : 1.5, dashed: faint > 0, opacity });
      for (const point of keypoints?.[index] ?? []) this.dot(point, colour, 3);
      // The second of two chosen tracks has its tag below, since they are often on top of each other.
      const y = chosen[1] === id ? bottom + pad + 17 / this.scale[1] : top - pad;
      this.tag(`${id}`, [left - pad, y], colour, false, opacity);
    }
  }
}

/** @param {import("./store.js").Box} box @returns {Point[]} */
export function cornersOf([x1, y1, x2, y2]) {
  return [[x1, y1], [x2, y1], [x2, y2], [x1, y2]];
}

/** @param {Point[]} points @returns {import("./store.js").Box} */
export function boundsOf(points) {
  const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
  return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
}

export const redraw = beforePaint(() => {
  const context = cleared(canvas, "#000");
  if (!store.state || !player.shot) return;
  const [pen, { size }] = [new Pen(context), store.state.video];
  context.drawImage(player.shot.picture, ...pen.place([0, 0]), size[0] * pen.scale[0], size[1] * pen.scale[1]);
  if (stage.overlays) stage.tab?.draw(pen);
  canvas.style.cursor = stage.tab?.cursor() || (stage.zoom > 1 ? "grab" : "default");
  canvas.dataset.frame = `${player.shot.frame}`;
  canvas.dataset.marks = `${player.shot.marks.rows.length}`;
});

canvas.onpointerdown = (/** @type {PointerEvent} */ down) => {
  if (!player.shot || down.button > 1) return;
  const [start, from] = [pointOf(down), stage.middle];
  const drag = down.button === 0 && !down.altKey ? stage.tab?.press(start) : null;
  let moved = false;
  canvas.setPointerCapture(down.pointerId);
  canvas.onpointermove = (event) => {
    const shift = [event.clientX - down.clientX, event.clientY - down.clientY];
    moved ||= Math.hypot(...shift) > 4;
    if (!moved) return;
    if (drag) drag.move(pointOf(event));
    else look(stage.zoom, from.map((share, axis) => share - shift[axis] / scales()[axis] / store.state.video.size[axis]));
    redraw();
  };
  canvas.onpointerup = canvas.onpointercancel = () => {
    canvas.onpointermove = hover;
    canvas.onpointerup = canvas.onpointercancel = null;
    if (drag) drag.end(moved);
    else if (!moved && down.button === 0) stage.tab?.click(start);
    store.changed();
  };
};

/** @param {PointerEvent} event */
function hover(event) {
  stage.pointer = store.state && pointOf(event);
  redraw();
}
canvas.onpointermove = hover;

canvas.onwheel = (/** @type {WheelEvent} */ event) => {
  event.preventDefault();
  const [at, before] = [pointOf(event), stage.zoom];
  const zoom = Math.max(1, Math.min(MOST_ZOOM, before * Math.exp(-event.deltaY * (event.deltaMode ? 0.06 : 0.002))));
  const shares = at.map((value, axis) => value / store.state.video.size[axis]);
  look(zoom, shares.map((share, axis) => share + ((stage.middle[axis] - share) * before) / zoom));
};

new ResizeObserver(() => store.state && look(stage.zoom)).observe(canvas);
