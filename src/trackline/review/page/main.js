/** Puts the page together: the tabs, the playing controls, the news of jobs, and the keyboard. */

import { button, byId, clock, dialog, h, icon, sentence, show, toast } from "./dom.js";
import { masks } from "./masks.js";
import { play, player, seek, setQuery, togglePlay } from "./player.js";
import { setup } from "./setup.js";
import { look, redraw, stage } from "./stage.js";
import { framesIn, isRunning, pictureAt, poll, post, refresh, store, timeOf } from "./store.js";
import { redrawTimeline } from "./timeline.js";
import { spelledOut, tracks, visit } from "./tracks.js";

/** @type {Record<string, import("./store.js").Tab>} */
const TABS = { setup, tracks, masks };
const SPEEDS = [0.1, 0.25, 0.5, 1, 2, 4, 8];
/** @type {Record<string, string>} */
const JOBS = { track: "Tracking", try: "Trying the detector", plan: "Searching", follow: "Following the box", "export-tracks": "Exporting", "export-masks": "Exporting" };
const KEYS = [
  ["Space", "Play or pause"],
  ["← →", "One frame. With Shift, one second"],
  ["Home, End", "The first and last frame"],
  ["[ ]", "Slower, faster"],
  ["Wheel, + −, 0", "Zoom; see the whole picture"],
  ["Drag", "Move the picture. While drawing, hold Alt"],
  ["O", "Hide or show all outlines"],
  ["1 2 3", "Set up, Tracks, Masks"],
  ["Ctrl Z, Ctrl Y", "Undo, redo"],
  ["N, P", "The next and previous doubt or risky moment"],
  ["R, F", "No mistake here; fix it as suggested"],
  ["S, J, X, Del", "Swap, join, split or delete the chosen tracks"],
  ["H, K, Del", "The chosen mask: hide, leave visible, false alarm"],
  ["Esc", "Let go of the tool or the choice"],
];

let tab = "setup";
/** The job that this page saw running, and the one whose news was closed. */
let [watched, dismissed] = [0, Number(sessionStorage.getItem("dismissed"))];

/** @param {string} name */
function open(name) {
  if (name !== tab) {
    stage.tab?.keys.escape(); // the tool or the choice...
    stage.tab?.keys.escape(); // ...and then the doubt
    player.loop = null;
    seek(player.frame);
    byId("side").scrollTop = 0;
  }
  [tab, stage.tab] = [name, TABS[name]];
  history.replaceState(null, "", `#${name}`);
  render();
}

/** @param {?import("./store.js").Step} step */
function nameOf(step) {
  return step?.name || spelledOut(step?.text ?? "");
}

/** @param {"undo" | "redo"} move */
async function undo(move) {
  const step = store.state[move];
  if (!step || !(await post("do", { do: move }))) return;
  toast(`${move === "undo" ? "Undone" : "Redone"}: ${nameOf(step)}`);
  if (move === "undo" && tab === "tracks" && typeof step.doubt === "number") visit(step.doubt);
}

/** @param {number} speed */
function setSpeed(speed = player.speed) {
  player.speed = speed;
  if (player.playing) play();
}

function help() {
  dialog("Keyboard", h("table", {}, KEYS.map((cells) => h("tr", {}, cells.map((cell) => h("td", {}, cell))))));
}

function header() {
  const { state } = store;
  return [
    h("h1", { title: state.video.name }, h("span", {}, "trackline"), state.video.name),
    h("nav", {}, Object.entries(TABS).map(([name, each]) => button(each.name, () => open(name), { pressed: name === tab }))),
    h("div.end", {},
      h("span.saved", {}, !store.online ? "Stopped" : store.pending ? "Saving…" : "All saved"),
      button("Undo", () => undo("undo"), { disabled: !state.undo, title: `Undo ${nameOf(state.undo)}` }),
      button("Redo", () => undo("redo"), { disabled: !state.redo, title: `Redo ${nameOf(state.redo)}` }),
      button("?", help, { title: "Keyboard" })),
  ];
}

function transport() {
  const { length } = store.state.video;
  const goTo = (/** @type {any} */ { target }) => {
    seek(Number(target.value.replace(/\D/g, "")) || player.frame);
    target.blur();
  };
  const speeds = SPEEDS.map((speed) => h("option", { value: speed, selected: speed === player.speed }, `${speed}×`));
  return [
    button(icon("M3 3h2v10H3zM13 3v10L6 8z"), () => seek(player.frame - 1), { title: "Previous frame" }),
    button(icon(player.playing ? "M3 2h4v12H3zM9 2h4v12H9z" : "M4 2v12l10-6z"), togglePlay, { kind: "primary", title: player.playing ? "Pause" : "Play" }),
    button(icon("M11 3h2v10h-2zM3 3v10l7-5z"), () => seek(player.frame + 1), { title: "Next frame" }),
    h("span.clock", {}, clock(timeOf(player.frame), 2)),
    h("p.wide", {}, "Frame"),
    h("input", { value: player.frame, onchange: goTo, inputMode: "numeric", "aria-label": "Frame" }),
    h("p.roomy", {}, `of ${length}`),
    h("span.gap"),
    h("select", { onchange: (/** @type {any} */ { target }) => setSpeed(Number(target.value)), "aria-label": "Speed" }, speeds),
    button("Outlines", keys.o, { kind: "wide", pressed: stage.overlays }),
    button("−", keys["-"], { kind: "wide", title: "Zoom out" }),
    button("+", keys["+"], { kind: "roomy", title: "Zoom in" }),
    button("Fit", keys[0], { kind: "roomy", title: "See the whole picture" }),
  ];
}

function news() {
  const { job, state } = store;
  const note = (/** @type {string} */ kind, /** @type {string} */ title, /** @type {string[]} */ texts, close = false) =>
    h(`section.${kind}`, { role: "alert" },
      h("h2", {}, title, close && button("✕", () => ((dismissed = job?.key ?? 0), render()), { kind: "quiet", title: "Close" })),
      texts.map((text) => h("p", {}, sentence(text.replace("--preview", "“See what the detector sees” in Set up")))));
  if (!store.online) return [note("bad", "trackline has stopped", ["Your work is saved. Run the same command again, and go on in the page that it opens."])];
  const titles = { video: "The video cannot be read to its end", [tab]: `The ${tab} cannot be read`, notice: "Please note" };
  const problems = Object.entries(titles).map(([name, title]) => state.problems[name] && note(name === "notice" ? "warn" : "bad", title, [state.problems[name]]));
  if (job?.state === "running") {
    const share = job.total ? Math.min(1, (job.done ?? 0) / job.total) : undefined;
    return [...problems, h("section", {}, h("h2", {}, `${JOBS[job.name]}…`, h("small", {}, job.stage, share !== undefined && ` ${Math.floor(100 * share)}%`)),
      h("progress", { value: share, "data-key": share === undefined }), button("Cancel", () => post("cancel")))];
  }
  if (!job || job.key === dismissed) return problems;
  if (job.state === "failed") return [...problems, note("bad", `${JOBS[job.name]} failed`, [job.error ?? "", "Nothing was lost."], true)];
  return [...problems, job.state === "done" && job.notes.length > 0 && note("warn", "Please note", job.notes, true)];
}

/** Show the result of a job that has just ended. @param {import("./store.js").Job} job */
async function arrive({ name, state }) {
  if (state === "cancelled") toast("Cancelled. Nothing was changed.");
  if (state !== "done") return;
  if (name === "track") open("tracks");
  if (name.startsWith("export")) {
    toast("Exported.");
    requestAnimationFrame(() => [...document.querySelectorAll("#panel a")].at(-1)?.scrollIntoView({ block: "nearest" }));
  }
  const drawn = name === "follow" && store.state.masks?.lanes.at(-1);
  if (drawn) {
    masks.choose(drawn.id);
    toast(`Followed from frame ${drawn.spans[0][0]} to ${drawn.spans.at(-1)?.[1]}. Check both ends.`);
  }
  if (name === "try" && store.state.trial !== null) {
    toast(`Found ${store.state.trial} in two seconds from here.`);
    play([player.frame, player.frame + framesIn(2)]);
  } else if (name === "try") {
    dialog("What the detector sees", h("p", {}, "First the empty background, then some frames. Red stands out from it; green boxes are animals, and yellow ones are doubtful."),
      h("img", { src: await pictureAt("preview"), alt: "The detector's view of some frames" }));
  }
}

function renderPlayer() {
  show(byId("transport"), transport());
  const hint = (store.online && player.error && sentence(player.error)) || stage.tab?.hint();
  show(byId("hint"), [hint && h("div", {}, hint)]);
  redraw();
  redrawTimeline();
}

function render() {
  const { state, job } = store;
  if (!state || !stage.tab) return;
  if (isRunning()) watched = job?.key ?? 0;
  else if (job && job.key === watched) {
    watched = 0;
    arrive(job);
  }
  document.title = `${state.video.name} · trackline`;
  player.frame = Math.min(player.frame, state.video.length);
  setQuery(stage.tab.query(), `${state.version}`);
  show(byId("header"), header());
  show(byId("news"), news());
  show(byId("panel"), stage.tab.panel());
  renderPlayer();
}

/** @type {Record<string, () => unknown>} */
const keys = {
  " ": togglePlay,
  arrowleft: () => seek(player.frame - 1),
  arrowright: () => seek(player.frame + 1),
  "shift arrowleft": () => seek(player.frame - framesIn(1)),
  "shift arrowright": () => seek(player.frame + framesIn(1)),
  home: () => seek(1),
  end: () => seek(store.state.video.length),
  "[": () => setSpeed(SPEEDS[SPEEDS.indexOf(player.speed) - 1]),
  "]": () => setSpeed(SPEEDS[SPEEDS.indexOf(player.speed) + 1]),
  "+": () => look(stage.zoom * 1.5),
  "=": () => look(stage.zoom * 1.5),
  "-": () => look(stage.zoom / 1.5),
  0: () => look(1),
  o: () => ((stage.overlays = !stage.overlays), renderPlayer()),
  1: () => open("setup"),
  2: () => open("tracks"),
  3: () => open("masks"),
  "?": help,
  "control z": () => undo("undo"),
  "control y": () => undo("redo"),
  "control shift z": () => undo("redo"),
};

document.onkeydown = (event) => {
  const [target, key] = [/** @type {HTMLElement} */ (event.target), event.key.toLowerCase().replace("backspace", "delete")];
  if (!stage.tab || /** @type {HTMLDialogElement} */ (byId("dialog")).open) return;
  if (target.matches("select, input:not([type=checkbox])")) {
    if (key === "enter" || key === "escape") target.blur();
    return;
  }
  if ((key === " " || key === "enter") && target.matches("button, summary, a, input")) return;
  const control = (event.ctrlKey || event.metaKey) && !event.altKey ? "control " : "";
  const act = keys[`${control}${event.shiftKey ? "shift " : ""}${key}`] ?? keys[control + key] ?? stage.tab.keys[control + key];
  if (!act || (event.repeat && !(control + key in keys))) return;
  event.preventDefault();
  act();
  render();
};

// What was clicked does not keep the focus, so that the keys go on working.
document.onclick = (event) => {
  if (event.detail) /** @type {?HTMLElement} */ (/** @type {Element} */ (event.target).closest("button, summary, [type=checkbox]"))?.blur();
};
document.onchange = ({ target }) => target instanceof HTMLSelectElement && target.matches(":hover") && target.blur();
onhashchange = () => Object.hasOwn(TABS, location.hash.slice(1)) && open(location.hash.slice(1));
onpagehide = () => Object.assign(sessionStorage, { frame: player.frame, dismissed });

[store.changed, player.changed] = [render, renderPlayer];
await refresh();
if (store.state) {
  player.frame = Number(sessionStorage.getItem("frame")) || 1;
  tab = Object.hasOwn(TABS, location.hash.slice(1)) ? location.hash.slice(1) : store.state.tab;
  open(tab);
  poll();
}
