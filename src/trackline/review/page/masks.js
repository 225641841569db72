/** The masks tab: drop false masks, keep chosen people, add what was missed, and see exactly what will be painted. */

import { button, byId, card, checkField, choiceField, clock, h, toast } from "./dom.js";
import { exportCard } from "./exports.js";
import { markAt, player, seek } from "./player.js";
import { boundsOf, cornersOf, look, lookAt, stage } from "./stage.js";
import { colourOf, isRunning, pictureAt, post, store, timeOf } from "./store.js";

/** @typedef {import("./store.js").Lane} Lane */

const TILES = 40;
const CHOICES = [["hide", "Hide", "Paint over it"], ["keep", "Leave visible", "A real person or plate that may stay visible"], ["drop", "False alarm", "No face or plate: remove its masks"]];

const view = { hide: "faces", painted: true, tool: "", chosen: -1, moment: -1, tiles: TILES };
let draft = /** @type {?import("./store.js").Box} */ (null);
/** Thumbnails as text, which are fetched one at a time. @type {Map<string, string>} */
const thumbnails = new Map();
let fetching = false;

/** @param {Partial<typeof view>} changes */
function set(changes) {
  Object.assign(view, changes);
  store.changed();
}

function lanes() {
  return store.state.masks?.lanes ?? [];
}

/** @param {Lane} lane */
function thumbnail({ id, spans, drawn }) {
  const key = `${store.state.masks?.source}/${id}/${drawn && spans}`;
  if (!thumbnails.has(key) && !fetching) {
    fetching = true;
    pictureAt(`thumbnail/${id}`).catch(() => "").then((picture) => {
      thumbnails.set(key, picture);
      fetching = false;
      store.changed();
    });
  }
  return thumbnails.get(key);
}

/** @param {string} choice @param {number} id */
function decide(choice, id = view.chosen) {
  if (!lanes().some((lane) => lane.id === id)) return toast("Click a mask first.");
  post("do", { do: choice, ids: [id] });
}

/** @param {number} index */
function visit(index) {
  const moment = store.state.masks?.moments[index];
  set({ moment: moment ? index : -1, chosen: -1 });
  if (!moment) return look(1);
  seek(moment.frame);
  byId("side").scrollTop = 0;
  lookAt(moment.box, 4);
}

/** @param {string} tool */
function pick(tool) {
  seek(player.frame);
  stage.overlays = true;
  set({ tool: view.tool === tool ? "" : tool });
}

function searchCard() {
  const again = Boolean(store.state.masks?.source);
  const fields = [
    choiceField("Hide", view.hide, [["faces", "Faces"], ["plates", "Number plates"], ["faces,plates", "Faces and number plates"]], (hide) => set({ hide })),
    button(again ? "Search again" : "Find what to hide", () => post("start/plan", { hide: view.hide }), { kind: again ? "" : "primary", disabled: isRunning() }),
  ];
  const warning = h("p", {}, "A new search starts without your corrections and drawn masks. Undo brings them back.");
  const what = h("p", {}, "trackline searches every frame. You then check the result, and export a copy of the video.");
  if (!again) return card("Hide faces or plates", store.state.masks ? warning : what, fields);
  return h("section", {}, h("details", {}, h("summary", {}, "Start over"), warning, h("div.row", {}, fields)));
}

function checkCard() {
  const { moments = [], share = 0 } = store.state.masks ?? {};
  const moment = moments[view.moment];
  return card(["Check for leaks", moment && h("small", {}, `${view.moment + 1} of ${moments.length}`)],
    moment ? h("p.lead", {}, moment.title) : h(share && share < 0.5 ? "p" : "p.warn", {}, share ? `Masks cover ${+(100 * share).toPrecision(2)}% of the picture. Only watching it all can show that nothing was missed.` : "Nothing is hidden."),
    moment && h("p", {}, "If something shows here that should not, draw a box around it."),
    moments.length > 0 && h("div.row", {},
      moment && button("‹ Back", () => visit(view.moment - 1), { key: "P" }),
      button(moment ? (view.moment + 1 < moments.length ? "Next ›" : "Finish") : `Go to the riskiest moment${moments.length > 1 ? "s" : ""}`, () => visit(view.moment + 1), { key: "N", kind: "primary" })),
    checkField("Show what will be painted (V)", view.painted, (painted) => set({ painted })));
}

function addCard() {
  return card("Add a missed one", h("div.columns", {},
    button("Follow a box", () => pick("follow"), { key: "B", pressed: view.tool === "follow", disabled: isRunning(), title: "It is followed backwards and forwards" }),
    button("Fixed area", () => pick("cover"), { key: "A", pressed: view.tool === "cover", title: "The same place in every frame" })));
}

/** @param {Lane} lane */
function tile(lane) {
  const { id, spans, choice, painted } = lane;
  const [first, last, picture] = [spans[0][0], spans[spans.length - 1][1], thumbnail(lane)];
  const seconds = timeOf(last) - timeOf(first) + 1 / store.state.video.fps;
  const onclick = () => {
    const [from, to] = spans[Math.floor(spans.length / 2)];
    seek((from + to) / 2);
    look(1);
    set({ chosen: id, moment: -1 });
  };
  const trim = (/** @type {string} */ label, /** @type {number} */ from, /** @type {number} */ to) =>
    button(label, () => post("do", { do: "trim", id, first: from < 0 ? player.frame + 1 : from, last: to < 0 ? player.frame - 1 : to }), { kind: "quiet" });
  return h(`div.tile.${choice}.${id === view.chosen ? "chosen" : ""}`, { "data-key": id, role: "group", "aria-label": `Mask ${id}` },
    h("button.picture", { onclick, title: "Show it in the video" }, picture && h("img", { src: picture, alt: `Mask ${id}` })),
    h("p", {}, h("span.chip", { "--colour": colourOf(id) }, id), `${clock(timeOf(first))}, for ${seconds < 60 ? `${seconds.toFixed(1)} s` : clock(seconds)}`, lane.drawn && " · drawn"),
    h("div.segments", {}, CHOICES.map(([value, label, title]) => button(label, () => decide(value, id), { pressed: choice === value, title }))),
    choice === "keep" && Boolean(painted) && h("p.warn", {}, `Still hidden in ${painted} frames, where it may be someone else. If it is not, choose False alarm.`),
    id === view.chosen && h("div.row.warn", {}, trim("Start at this frame", 1, -1), trim("End at this frame", -1, last)));
}

function galleryCard() {
  const all = lanes();
  const shown = all.filter(({ id }, index) => index < view.tiles || id === view.chosen);
  return card(["What is hidden", h("small", {}, `${all.filter(({ choice }) => choice === "hide").length} of ${all.length} tracks`)],
    h("p", {}, "One person may have several tracks, as after a cut: set each of them."),
    h("div.gallery", {}, shown.map(tile)),
    all.length > shown.length && button(`Show ${Math.min(TILES, all.length - shown.length)} more`, () => set({ tiles: view.tiles + TILES })));
}

/** @type {import("./store.js").Tab} */
export const masks = {
  name: "Masks",
  panel() {
    if (store.state.loading) return [card("Reading…", h("progress"))];
    if (!store.state.masks) return [searchCard(), addCard()];
    const { painting } = store.state;
    // The choice shows at once, and the server's answer then replaces it.
    const choose = (/** @type {object} */ changes) => post("do", { ...Object.assign(painting, changes) });
    const exporting = exportCard("masks", "Export the anonymised copy", "A copy of the video with the masks painted on, and the masks as a table. Grey cannot be undone; blur and mosaic may be.",
      choiceField("Paint with", painting.style, [["solid", "Grey"], ["blur", "Blur"], ["mosaic", "Mosaic"]], (style) => choose({ style })),
      checkField("Keep sound and voices", painting.sound, (sound) => choose({ sound })));
    return [checkCard(), addCard(), lanes().length > 0 && galleryCard(), searchCard(), ...exporting];
  },
  hint: () => ({ follow: "Drag a tight box around it. It will be followed backwards and forwards.", cover: "Drag a box. It will be hidden in every frame." })[view.tool] ?? "",
  query: () => `show=masks${view.painted ? `&paint=${store.state.painting.style}` : ""}`,
  cursor: () => (view.tool ? "crosshair" : stage.pointer && markAt(stage.pointer, 0) !== undefined ? "pointer" : ""),
  draw(pen) {
    pen.marks([view.chosen], 1);
    const moment = store.state.masks?.moments[view.moment];
    if (moment?.frame === player.shot?.frame && moment) pen.path(cornersOf(moment.box), "#ffc24b", { dashed: true });
    if (draft) pen.path(cornersOf(draft), "#fff", { fill: 0.25 });
  },
  press(at) {
    if (!view.tool) return null;
    return {
      move: (to) => (draft = boundsOf([at, to])),
      end() {
        const [box, frame] = [draft, player.shot?.frame];
        draft = null;
        if (!box) return;
        if (view.tool === "follow") post("start/follow", { frame, box });
        else post("do", { do: "cover", box, first: 1, last: store.state.video.length });
        set({ tool: "" });
      },
    };
  },
  click: (at) => masks.choose(markAt(at, 0) ?? -1),
  choose(id) {
    set({ chosen: id });
    requestAnimationFrame(() => document.querySelector(".tile.chosen")?.scrollIntoView({ block: "nearest" }));
  },
  keys: {
    n: () => visit(view.moment + 1),
    p: () => visit(view.moment - 1),
    b: () => pick("follow"),
    a: () => pick("cover"),
    v: () => set({ painted: !view.painted }),
    h: () => decide("hide"),
    k: () => decide("keep"),
    delete: () => decide("drop"),
    escape: () => (view.tool ? set({ tool: "" }) : visit(-1)),
  },
  timeline: () => ({
    lanes: lanes(),
    chosen: [view.chosen],
    ticks: (store.state.masks?.moments ?? []).map(({ frame }, index) => ({ frame, done: index < view.moment })),
  }),
};
