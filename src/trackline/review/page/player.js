/** Playing, stepping and seeking. Every frame is asked for by its number, so the marks always belong to the picture. */

import { request, store, timeOf } from "./store.js";

/**
 * @typedef {object} Marks
 * @property {number[][]} rows id, x1, y1, x2, y2, and 1 if the mark is faint
 * @property {number[][][]} [corners] of each row's oriented box
 * @property {number[][][]} [keypoints]
 * @property {number[]} [trail] id, x, y of earlier centres, the latest first
 * @typedef {{frame: number, marks: Marks, picture: ImageBitmap}} Shot
 */

const PLAYING_SIDE = 1280;
const FULL_SIDE = 4096;
const AHEAD = 4;
const CACHE_BYTES = 60e6;
const MOST_FRAMES_A_SECOND = 62;

export const player = {
  /** The frame that is wanted. `shot` follows it. */
  frame: 1,
  shot: /** @type {?Shot} */ (null),
  playing: false,
  speed: 1,
  /** The first and last frame to repeat. */
  loop: /** @type {?number[]} */ (null),
  error: "",
  zoomed: false,
  changed: () => {},
};

/** @type {Map<string, Uint8Array<ArrayBuffer>>} */
const cache = new Map();
let [query, stamp, cachedBytes, run, seeking] = ["", "", 0, 0, false];

/** Say what the server should add to frames. The present one is fetched again if that, or `version`, is new.
 * @param {string} newQuery @param {string} version */
export function setQuery(newQuery, version) {
  if (stamp === newQuery + version) return;
  [query, stamp, cachedBytes] = [newQuery, newQuery + version, 0];
  cache.clear();
  if (player.playing) play(player.loop);
  else catchUp();
}

/** @param {number} frame @param {number} side */
async function download(frame, side) {
  const asked = stamp;
  const path = `frame/${frame}?side=${Math.max(16, Math.min(side, Math.max(...store.state.video.size)))}&${query}`;
  const known = cache.get(path);
  if (known) return known;
  const bytes = new Uint8Array(await (await request(path)).arrayBuffer());
  if (asked !== stamp) return bytes;
  cache.set(path, bytes);
  cachedBytes += bytes.length;
  for (const [oldest, { length }] of cache) {
    if (cachedBytes <= CACHE_BYTES) break;
    cache.delete(oldest);
    cachedBytes -= length;
  }
  return bytes;
}

/** @param {number} frame @param {Uint8Array<ArrayBuffer>} bytes @returns {Promise<Shot>} */
async function decode(frame, bytes) {
  const end = bytes.indexOf(10);
  const picture = await createImageBitmap(new Blob([bytes.subarray(end + 1)], { type: "image/jpeg" }));
  return { frame, marks: JSON.parse(new TextDecoder().decode(bytes.subarray(0, end))), picture };
}

/** @param {?Shot} shot */
function display(shot, error = "") {
  player.shot?.picture.close();
  Object.assign(player, { shot, error });
  player.changed();
}

/** Show the wanted frame. While one is on its way, only the latest wish is kept. */
async function catchUp() {
  if (seeking) return;
  seeking = true;
  for (let shown = ""; !player.playing && shown !== player.frame + stamp; ) {
    const { frame } = player;
    shown = frame + stamp;
    try {
      const shot = await decode(frame, await download(frame, FULL_SIDE));
      if (!player.playing) display(shot);
    } catch (error) {
      display(store.online ? null : player.shot, /** @type {Error} */ (error).message);
    }
  }
  seeking = false;
}

/** Stop, and show a frame. @param {number} frame */
export function seek(frame) {
  run++;
  Object.assign(player, { playing: false, frame: Math.max(1, Math.min(store.state.video.length, Math.round(frame))) });
  if (player.loop && (player.frame < player.loop[0] || player.frame > player.loop[1])) player.loop = null;
  player.changed();
  catchUp();
}

/** Play from the present frame to the end, or round and round a loop. @param {?number[]} loop */
export async function play(loop = player.loop) {
  const mine = ++run;
  const { length, fps } = store.state.video;
  const [first, last] = loop ? [Math.max(1, loop[0]), Math.min(length, loop[1])] : [1, length];
  const step = Math.ceil((player.speed * fps) / MOST_FRAMES_A_SECOND);
  let next = player.frame >= first && player.frame < last ? player.frame : first;
  Object.assign(player, { playing: true, loop: loop && [first, last] });
  player.changed();

  /** @type {Promise<Shot>[]} */
  const ahead = [];
  /** Two are on their way at a time, so that the server does not wait for the browser. @type {Promise<any>[]} */
  let downloads = [Promise.resolve(), Promise.resolve()];
  let [due, before] = [0, 0];
  try {
    while (mine === run) {
      while (ahead.length < AHEAD && next) {
        const frame = next;
        downloads = [downloads[1], downloads[0].then(() => (mine === run ? download(frame, player.zoomed ? FULL_SIDE : PLAYING_SIDE) : null))];
        ahead.push(downloads[1].then((bytes) => decode(frame, bytes)));
        ahead.at(-1)?.catch(() => {});
        next = frame < last ? Math.min(frame + step, last) : loop ? first : 0;
      }
      const shot = await ahead.shift();
      if (!shot) break;
      const wait = !before ? 0 : shot.frame > before ? (1000 * (timeOf(shot.frame) - timeOf(before))) / player.speed : 400;
      // When frames come late, the video slows down, and none is skipped.
      [due, before] = [Math.max(due + Math.min(wait, 1000), performance.now() - 60), shot.frame];
      await new Promise((resolve) => setTimeout(resolve, due - performance.now()));
      if (mine !== run) break;
      player.frame = shot.frame;
      display(shot);
    }
  } catch {
    if (mine === run) player.frame = Math.min(length, player.frame + 1); // seeking it shows the cause
  }
  if (mine === run) seek(player.frame);
}

export function togglePlay() {
  if (player.playing) seek(player.frame);
  else play();
}

/** The id of the nearest mark that holds a point, give or take `slack`. @param {number[]} point @param {number} slack */
export function markAt([x, y], slack) {
  const rows = player.shot?.marks.rows ?? [];
  const near = rows.filter(([, x1, y1, x2, y2]) => x > x1 - slack && x < x2 + slack && y > y1 - slack && y < y2 + slack);
  const away = (/** @type {number[]} */ [, x1, y1, x2, y2]) => Math.hypot(x - (x1 + x2) / 2, y - (y1 + y2) / 2);
  return near.sort((a, b) => away(a) - away(b)).at(0)?.[0];
}
