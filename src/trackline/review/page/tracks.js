/** The tracks tab: go through the doubts, and swap, join, split or delete by pointing. */

import { button, card, clock, h, toast } from "./dom.js";
import { exportCard } from "./exports.js";
import { markAt, play, player, seek } from "./player.js";
import { currentShapes } from "./setup.js";
import { drawShape } from "./shapes.js";
import { look, lookAt, scales, stage } from "./stage.js";
import { colourOf, framesIn, isRunning, post, store, timeOf } from "./store.js";

/** The doubt on show, or -1. */
let current = -1;
/** Up to two ids that were pointed at. @type {number[]} */
let picked = [];

function doubts() {
  return store.state.tracks?.doubts ?? [];
}

function chosen() {
  const live = new Set(store.state.tracks?.lanes.map(({ id }) => id));
  return (picked.length ? picked : doubts()[current]?.ids.slice(0, 2) ?? []).filter((id) => live.has(id));
}

/** Play a doubt as a loop, zoomed in; or with -1 go back to the whole picture. @param {number} index */
export function visit(index) {
  const doubt = doubts()[index];
  [current, picked] = [doubt ? index : -1, []];
  if (doubt) {
    const [lead, most] = [Math.max(4, framesIn(0.7)), Math.max(8, framesIn(2.5))];
    lookAt(doubt.box, 1.5);
    player.frame = 0;
    play([Math.max(doubt.first_frame, doubt.frame - most) - lead, Math.min(doubt.last_frame, doubt.frame + most) + lead]);
    player.frame = player.loop?.[0] ?? 1;
  } else {
    player.loop = null;
    seek(player.frame);
    look(1);
  }
  store.changed();
}

function visitNextOpen() {
  const open = [...doubts().keys()].filter((index) => !doubts()[index].status);
  visit(open.find((index) => index > current) ?? open[0] ?? -1);
}

/** @param {boolean} wrong */
async function answer(wrong) {
  const doubt = doubts()[current];
  if (!doubt || store.pending || (wrong && doubt.status && doubt.status !== "right")) return;
  if (doubt.status !== "fixed" && !(await post("do", { do: "edit", text: wrong ? doubt.edit : "", doubt: current }))) return;
  if (wrong) toast(`Done: ${spelledOut(doubt.edit)}`);
  visitNextOpen();
}

/** The edit that each button would make now, or nothing if it does not apply. */
function edits() {
  const lanes = store.state.tracks?.lanes ?? [];
  const start = (/** @type {number} */ id) => lanes.find((lane) => lane.id === id)?.spans[0][0] ?? 0;
  const [ids, from] = [chosen().sort((a, b) => start(a) - start(b) || a - b), `from ${player.frame}`];
  const [one, two] = [ids.length === 1, ids.length === 2];
  return {
    swap: two && `swap ${ids.join(" ")} ${from}`,
    join: two && `join ${ids.join(" ")}`,
    split: one && `split ${ids[0]} ${from}`,
    cut: one && `delete ${ids[0]} ${from}`,
    remove: one && `delete ${ids[0]}`,
  };
}

/** @param {keyof ReturnType<typeof edits>} name */
async function correct(name) {
  const [text, doubt] = [edits()[name], doubts()[current]];
  if (!text) return toast(name === "swap" || name === "join" ? "Click two tracks first." : "Click one track first.");
  if (player.playing) {
    seek(player.frame);
    if (text.includes("from")) return toast("Paused. Step to the first wrong frame with ← and →, then choose again.");
  }
  const settles = doubt && player.loop && !doubt.status && chosen().some((id) => doubt.ids.includes(id));
  if (await post("do", { do: "edit", text, doubt: settles ? current : null })) {
    picked = [];
    toast(`Done: ${spelledOut(text)}`);
    store.changed();
  }
}

/** An edit in plain words. @param {string} edit */
export function spelledOut(edit) {
  return edit
    .replace(/(swap|join) (\d+) /g, "$1 $2 and ")
    .replace(/ swap/g, ", swap")
    .replace(/from (\d+) to \1\b/g, "in frame $1")
    .replace(/from (\d+) to/g, "in frames $1 to")
    .replace(/from (\d+)/g, "from frame $1 on");
}

/** An edit in few words. @param {string} edit */
function inBrief(edit) {
  const [verb, a, b] = edit.split(" ");
  if (edit.includes(" swap ")) return "Rotate the ids";
  return { swap: `Swap ${a} and ${b}`, join: `Join ${a} and ${b}`, split: `Split ${a} here` }[verb] ?? `Delete ${a}`;
}

function doubtsCard() {
  const [all, doubt] = [doubts(), doubts()[current]];
  const done = all.filter(({ status }) => status).length;
  const title = ["Check the doubts", all.length > 0 && h("small", {}, `${done} of ${all.length} checked`)];
  if (!store.state.tracks?.doubts) return card(title, h("p", {}, "Looking for doubtful moments…"), h("progress"));
  if (!all.length) return card(title, h("p.good", {}, "Nothing looks doubtful: no tracks meet, jump or get lost."));
  const bar = h("progress", { max: all.length, value: done });
  if (!doubt && done === all.length) return card(title, bar, h("p.good", {}, "All checked."), button("Look at them again", () => visit(0)));
  if (!doubt) {
    return card(title, bar, h("p", {}, "These are the moments at which an id most likely went wrong, the worst first. Each plays as a short loop."),
      button(done ? "Go on checking" : "Start checking", visitNextOpen, { key: "N", kind: "primary" }));
  }
  const status = { fixed: "You fixed this one.", right: "You found no mistake here.", gone: "Another edit has settled this one." }[doubt.status ?? ""];
  const question = { join: "Are they two different objects?", delete: "Is it a real object?" }[doubt.edit.split(" ")[0]] ?? "Does each id stay with its own object?";
  const settled = doubt.status === "fixed" || doubt.status === "gone";
  return card(title, bar,
    h("p.lead", {}, doubt.title),
    h(status ? "p.good" : "p", {}, status ?? `At ${clock(timeOf(doubt.frame))}. ${question} If not: ${spelledOut(doubt.edit)}.`),
    h("div.row.wrap", {},
      button(settled ? "Go on" : "No mistake", () => answer(false), { key: "R", kind: "primary" }),
      button(inBrief(doubt.edit), () => answer(true), { key: "F", disabled: settled, title: spelledOut(doubt.edit) })),
    h("div.row", {},
      button("‹ Back", () => visit(current - 1), { kind: "quiet", key: "P", disabled: current === 0 }),
      h("p", {}),
      button("Stop", () => visit(-1), { kind: "quiet" }),
      button("Skip ›", () => visit(current + 1), { kind: "quiet", key: "N" })));
}

function pointingCard() {
  const [ids, can] = [chosen(), edits()];
  const action = (/** @type {string} */ label, /** @type {keyof typeof can} */ name, key = "") =>
    button(label, () => correct(name), { key, disabled: !can[name] });
  return card(["Fix by pointing", h("span", {}, ids.map((id) => h("span.chip", { "--colour": colourOf(id) }, id)))],
    h("p", {}, ["Click one or two tracks, in the picture or the timeline. A dashed box is an estimate.", "Click a second track to swap or join them.", "Step to the first wrong frame, and swap. Or join two parts of one track."][ids.length]),
    h("div.columns", {}, action("Swap from here", "swap", "S"), action("Join", "join", "J"), action("Split here", "split", "X"), action("Delete", "remove", "Del")),
    action("Delete from here on", "cut"));
}

/** @type {import("./store.js").Tab} */
export const tracks = {
  name: "Tracks",
  panel() {
    if (store.state.loading) return [card("Reading…", h("progress"), h("p", {}, "You can watch meanwhile, but some tracks may not show yet."))];
    if (store.state.tracks) {
      const empty = !store.state.tracks.lanes.length && h("section.warn", {}, h("p", {}, "There are no tracks. In Set up, see what the detector sees."));
      const what = "The corrected tracks, the measurements, and a report with pictures from the video.";
      return [empty || doubtsCard(), pointingCard(), ...exportCard("tracks", "Export the results", what)];
    }
    return [card("No tracks yet", h("p", {}, "Track the video with the present set-up. With none, trackline follows whatever moves in the view of a fixed camera."),
      button("Track the video", () => post("start/track"), { kind: "primary", disabled: isRunning() }))];
  },
  hint: () => "",
  query: () => "show=tracks",
  cursor: () => (stage.pointer && markAt(stage.pointer, 6 / scales()[0]) !== undefined ? "pointer" : ""),
  draw(pen) {
    for (const shape of currentShapes()) if (shape.kind !== "bar") drawShape(pen, shape, { faint: true });
    pen.marks(chosen(), picked.length ? 0.8 : 0.35);
  },
  press: () => null,
  click(at) {
    const id = markAt(at, 6 / scales()[0]);
    if (id === undefined) picked = [];
    else tracks.choose(id);
  },
  choose(id) {
    picked = picked.includes(id) ? picked.filter((each) => each !== id) : [...picked.slice(-1), id];
  },
  keys: {
    n: () => (current < 0 ? visitNextOpen() : visit(current + 1)),
    p: () => current > 0 && visit(current - 1),
    r: () => answer(false),
    f: () => answer(true),
    s: () => correct("swap"),
    j: () => correct("join"),
    x: () => correct("split"),
    delete: () => correct("remove"),
    escape: () => (picked.length ? (picked = []) : visit(-1)),
  },
  timeline: () => ({
    lanes: store.state.tracks?.lanes ?? [],
    chosen: chosen(),
    ticks: doubts().map(({ frame, status }) => ({ frame, done: Boolean(status) })),
  }),
};
