/** The timeline: a bar to scrub along, with the moments to check, and under it a lane for each id. */

import { beforePaint, byId, cleared, clock } from "./dom.js";
import { player, seek } from "./player.js";
import { stage } from "./stage.js";
import { colourOf, store, timeOf } from "./store.js";

const canvas = /** @type {HTMLCanvasElement} */ (byId("timeline"));
const [LEFT, RIGHT, BAR, LANE] = [48, 14, 34, 14];
let [scroll, followed] = [0, 0];

function width() {
  return canvas.clientWidth - LEFT - RIGHT;
}

/** The left edge of a frame. @param {number} frame */
function xOf(frame) {
  return LEFT + (width() * (frame - 1)) / store.state.video.length;
}

export const redrawTimeline = beforePaint(() => {
  if (!stage.tab) return;
  const { lanes, chosen, ticks } = stage.tab.timeline();
  canvas.style.setProperty("--wanted", `${BAR + (lanes.length && 4 + lanes.length * LANE)}px`);
  const [context, room, { length }] = [cleared(canvas, "#181b21"), canvas.clientHeight - BAR, store.state.video];
  /** @type {(colour: string, x: number, y: number, width: number, height: number) => void} */
  const block = (colour, ...place) => Object.assign(context, { fillStyle: colour }).fillRect(...place);
  if (chosen.length && chosen[0] !== followed) {
    for (const each of [...chosen].reverse()) {
      const top = LANE * lanes.findIndex(({ id }) => id === each);
      if (top >= 0) scroll = Math.min(top, Math.max(scroll, top + LANE - room));
    }
  }
  followed = chosen[0];
  scroll = Math.max(0, Math.min(scroll, lanes.length * LANE - room));
  context.font = "11px system-ui, sans-serif";
  for (let index = Math.floor(scroll / LANE); index < Math.min(lanes.length, (scroll + room) / LANE); index++) {
    const [{ id, spans, choice = "hide" }, y] = [lanes[index], BAR + index * LANE - scroll];
    if (chosen.includes(id)) block("#27466b", 0, y, canvas.clientWidth, LANE);
    context.globalAlpha = choice === "hide" ? 1 : 0.3;
    for (const [first, last] of spans) block(colourOf(id), xOf(first), y + 4, Math.max(2, xOf(last + 1) - xOf(first)), LANE - 8);
    Object.assign(context, { fillStyle: colourOf(id), textAlign: "right" }).fillText(`${id}`, LEFT - 8, y + LANE / 2);
    context.globalAlpha = 1;
  }
  const share = room / (lanes.length * LANE);
  if (share < 1) block("#565e6c", canvas.clientWidth - 7, BAR + scroll * share, 4, Math.max(8, room * share));
  block("#181b21", 0, 0, canvas.clientWidth, BAR);
  block("#323844", LEFT, 20, width(), 6);
  const seconds = timeOf(length);
  const step = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600].find((each) => (each / seconds) * width() > 70) ?? seconds / 4;
  Object.assign(context, { fillStyle: "#a0a8b4", textAlign: "center" });
  for (let x = 0, mark = 0; x < width() - 12; x++) {
    if (timeOf(1 + Math.floor((x / width()) * length)) < mark) continue;
    context.fillText(clock(mark), LEFT + x, 9);
    mark += step || Infinity;
  }
  if (player.loop) block("#5aa9ff66", xOf(player.loop[0]), 17, xOf(player.loop[1] + 1) - xOf(player.loop[0]), 12);
  for (const { frame, done } of ticks) block(done ? "#3ecf8e" : "#ffc24b", xOf(frame + 0.5) - 1, 18, 2, 10);
  block("#fff", xOf(player.frame + 0.5) - 0.75, 15, 1.5, canvas.clientHeight);
  context.beginPath();
  context.arc(xOf(player.frame + 0.5), 23, 5.5, 0, 2 * Math.PI);
  context.fill();
});

canvas.onpointerdown = (/** @type {PointerEvent} */ down) => {
  const scrub = (/** @type {PointerEvent} */ { offsetX }) => {
    if (offsetX >= LEFT - 8) seek(0.5 + ((offsetX - LEFT) / width()) * store.state.video.length);
  };
  const lane = down.offsetY > BAR && stage.tab?.timeline().lanes[Math.floor((down.offsetY - BAR + scroll) / LANE)];
  if (lane) stage.tab?.choose(lane.id);
  if (lane && down.offsetX < LEFT - 8) seek(lane.spans[0][0]);
  scrub(down);
  canvas.setPointerCapture(down.pointerId);
  canvas.onpointermove = scrub;
  canvas.onlostpointercapture = () => (canvas.onpointermove = null);
  store.changed();
};

canvas.onwheel = (/** @type {WheelEvent} */ event) => {
  event.preventDefault();
  scroll += event.deltaY * (event.deltaMode ? LANE : 0.5);
  redrawTimeline();
};

new ResizeObserver(() => {
  followed = 0;
  redrawTimeline();
}).observe(canvas);
