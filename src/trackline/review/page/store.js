/** The server's state, and the calls that change it. The page keeps nothing that a reload would lose. */

import { toast } from "./dom.js";

/**
 * @typedef {number[]} Point x, y in the video's pixels
 * @typedef {number[]} Box x1, y1, x2, y2
 * @typedef {{id: number, spans: number[][], choice?: string, painted?: number, drawn?: boolean}} Lane
 * @typedef {{title: string, frame: number, ids: number[], box: Box}} Moment
 * @typedef {Moment & {kind: string, first_frame: number, last_frame: number, edit: string, status: ?string}} Doubt
 * @typedef {{name: string, text?: string, doubt?: ?number}} Step
 *
 * @typedef {object} State
 * @property {number} version
 * @property {number} revision
 * @property {boolean} loading
 * @property {{name: string, size: number[], aspect: number, length: number, times: number[], fps: number}} video
 *   `times` has every frame's, or just the first and last if the rate is steady
 * @property {string} folder
 * @property {string} config
 * @property {string} tab the one to open first
 * @property {string[]} palette
 * @property {{table: Record<string, any>, drawing: ?import("./shapes.js").Shape[], ground: string}} settings
 * @property {?{lanes: Lane[], doubts: ?Doubt[], edits: number}} tracks
 * @property {?{lanes: Lane[], moments: Moment[], share: number, source: ?string}} masks
 * @property {?number} trial
 * @property {Record<string, string>} problems
 * @property {Record<string, {files: string[], current: boolean}>} exports
 * @property {{style: string, sound: boolean}} painting
 * @property {?Step} undo
 * @property {?Step} redo
 *
 * @typedef {object} Job
 * @property {string} name
 * @property {number} key
 * @property {"running" | "done" | "failed" | "cancelled"} state
 * @property {string} stage
 * @property {number} [done]
 * @property {?number} [total]
 * @property {string[]} notes
 * @property {string} [error]
 *
 * @typedef {object} Tab One of the page's three jobs.
 * @property {string} name
 * @property {() => import("./dom.js").Child[]} panel
 * @property {() => string} hint
 * @property {() => string} query what the server adds to each frame
 * @property {(pen: import("./stage.js").Pen) => void} draw
 * @property {(at: Point) => ?import("./stage.js").Drag} press null leaves a drag to pan the view
 * @property {(at: Point) => void} click
 * @property {() => string} cursor
 * @property {Record<string, () => unknown>} keys
 * @property {() => {lanes: Lane[], chosen: number[], ticks: {frame: number, done: boolean}[]}} timeline
 * @property {(id: number) => void} choose
 */

export const store = {
  state: /** @type {State} */ (/** @type {unknown} */ (null)),
  job: /** @type {?Job} */ (null),
  online: true,
  /** Calls that have not been answered yet. */
  pending: 0,
  /** Called whenever anything that the page shows has changed. */
  changed: () => {},
};

let queue = Promise.resolve(true);

/** @param {string} path @param {RequestInit} [options] */
export async function request(path, options) {
  let response;
  try {
    response = await fetch(path, options);
  } catch {
    throw new Error("trackline does not answer.");
  }
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw new Error(error ?? `trackline could not do that (error ${response.status}). The terminal may say why.`);
}

/** @param {Response} response */
async function take(response) {
  const { job, state } = await response.json();
  const isNew = state && state.version > (store.state?.version ?? -1);
  const differs = isNew || !store.online || JSON.stringify(job) !== JSON.stringify(store.job);
  const isStale = job?.key === store.job?.key && store.job?.state !== "running";
  Object.assign(store, { job: isStale ? store.job : job, online: true, state: isNew ? state : store.state });
  if (differs) store.changed();
}

export async function refresh() {
  try {
    await take(await request(`state?version=${store.state?.version ?? -1}`));
  } catch {
    store.online = false;
    store.changed();
  }
}

/** Keep up with jobs and with other tabs. */
export async function poll() {
  const busy = store.state.loading || isRunning() || store.state.tracks?.doubts === null;
  await new Promise((resolve) => setTimeout(resolve, busy ? 150 : 700));
  await refresh();
  poll();
}

/**
 * Send one call after the earlier ones. A refusal is shown, and gives false.
 * @param {string} path
 * @param {object} body
 */
export function post(path, body = {}) {
  store.pending++;
  queue = queue.then(async () => {
    try {
      const options = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
      await take(await request(`${path}?revision=${store.state.revision}`, options));
      return true;
    } catch (error) {
      toast(/** @type {Error} */ (error).message.replace(/^'(swap|join|split|delete) [^']*'(: | (?=changes))/, (_, verb, after) => (after === " " ? "That " : `Cannot ${verb}: `)), true);
      await refresh();
      return false;
    } finally {
      store.pending--;
      store.changed();
    }
  });
  store.changed();
  return queue;
}

export function isRunning() {
  return store.job?.state === "running";
}

/** @param {number} id */
export function colourOf(id) {
  const { palette } = store.state;
  return `#${palette[(id - 1 + palette.length) % palette.length]}`;
}

/** The seconds at a frame. @param {number} frame */
export function timeOf(frame) {
  const { times, length } = store.state.video;
  return times.length === length ? times[frame - 1] : (times[1] * (frame - 1)) / Math.max(1, length - 1);
}

/** So many seconds in frames, at least one. @param {number} seconds */
export function framesIn(seconds) {
  return Math.max(1, Math.round(seconds * store.state.video.fps));
}

/** A picture from the server as text, so that the browser has nothing to cache. @param {string} path */
export async function pictureAt(path) {
  const bytes = new Uint8Array(await (await request(path)).arrayBuffer());
  return `data:image/jpeg;base64,${btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""))}`;
}
