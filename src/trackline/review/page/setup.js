/** The set-up tab: draw places and a scale, choose what to find, and run the tracker. */

import { button, card, checkField, choiceField, h, numberField, textField, toast } from "./dom.js";
import { player } from "./player.js";
import { COLOURS, distance, drawShape, fromTables, likelyForm, parts, toTables, touches } from "./shapes.js";
import { boundsOf, cornersOf, scales, stage } from "./stage.js";
import { isRunning, post, store } from "./store.js";

/** @typedef {import("./shapes.js").Shape} Shape @typedef {import("./store.js").Point} Point */

/** Each tool's name, key and purpose. @type {Record<Shape["kind"], string[]>} */
const TOOLS = {
  arena: ["Arena", "A", "An arena is a dish or well that no animal leaves."],
  grid: ["Grid", "G", "Drag from one outer corner of the plate or rack to the opposite one."],
  zone: ["Zone", "Z", "A zone is a place to measure time and visits in."],
  line: ["Line", "L", "Drag a line to count what crosses it."],
  bar: ["Scale", "S", "Drag along something whose length you know."],
  mark: ["Ground", "R", "For a slanted view: click four or more places on the ground whose positions you know."],
};
/** @type {Record<string, string>} */
const FORMS = {
  circle: "Drag across it, from one edge to the opposite edge.",
  rectangle: "Drag from corner to corner.",
  polygon: "Click each corner, then the first one again.",
};

let [shapes, table, source] = [/** @type {Shape[]} */ ([]), /** @type {Record<string, any>} */ ({}), /** @type {unknown} */ (null)];
let [tool, form, chosen, dragging] = [/** @type {?Shape["kind"]} */ (null), "circle", -1, false];
let draft = /** @type {?Shape} */ (null);

/** The shapes as last saved, or as they are being changed. */
export function currentShapes() {
  const { settings } = store.state;
  if (source !== settings && !store.pending && !dragging) {
    [source, table] = [settings, structuredClone(settings.table)];
    shapes = structuredClone(settings.drawing) ?? fromTables(table);
  }
  return shapes;
}

/** Save the shapes and these options. If the server refuses, the page goes back to what it has. @param {Record<string, any>} options */
function save(options = {}) {
  source = null;
  for (const shape of shapes) if (shape.kind === "grid" && !shape.formChosen) shape.form = likelyForm(shape);
  const names = shapes.flatMap(parts).map(({ kind, name }) => `${kind === "line" ? "zone" : kind}/${name}`);
  if (new Set(names).size < names.length) {
    toast("Two places would have the same name. Choose another.", true);
    return store.changed();
  }
  table = { ...table, ...toTables(shapes), ...options };
  if (!table.scale) delete table.unit;
  if (shapes.some(({ count }) => count !== undefined)) delete table.count;
  post("do", { do: "settings", table, drawing: shapes });
}

/** @param {number} index @param {Partial<Shape>} changes */
function change(index, changes) {
  Object.assign(currentShapes()[index], changes);
  save();
}

/** @param {number} index */
function remove(index) {
  const [shape] = index < 0 ? [] : currentShapes().splice(index, 1);
  chosen = -1;
  if (shape) save(shape.kind === "bar" ? { scale: undefined } : {});
}

/** @param {?Shape["kind"]} kind */
function pick(kind) {
  [tool, draft, stage.overlays] = [tool === kind ? null : kind, null, true];
  store.changed();
}

/** @param {Shape["kind"]} kind @param {Point} at @returns {Shape} */
function newShape(kind, at) {
  let number = 1;
  const nameOf = () => (kind === "mark" ? `${number}` : kind === "grid" ? (number > 1 ? `plate${number}` : "") : `${kind}_${number}`);
  while (shapes.some((shape) => shape.kind === kind && shape.name === nameOf())) number++;
  const { count } = arenas()[0] ?? {};
  const { unit, anchor } = shapes.find((shape) => shape.kind === kind) ?? {};
  /** @type {Partial<Shape>} */
  const own = {
    arena: { count },
    grid: { form: "circle", rows: 2, columns: 3, size: 95, count },
    zone: {},
    line: { form: "line", directions: ["in", "out"] },
    bar: { form: "line", unit: unit ?? "mm" },
    mark: { form: "point", world: [null, null], unit: unit ?? "m", anchor },
  }[kind];
  return { kind, name: nameOf(), form, points: [at], ...own };
}

function finishDraft() {
  if (!draft || (draft.form === "polygon" && draft.points.length < 3)) return;
  const { kind } = draft;
  shapes = [...shapes.filter((shape) => kind !== "bar" || shape.kind !== "bar"), draft];
  [chosen, draft, tool] = [shapes.length - 1, null, kind === "mark" ? kind : null];
  save();
  const field = { bar: "Length", grid: "Rows", mark: "x" }[/** @type {string} */ (kind)];
  requestAnimationFrame(() => {
    const row = document.querySelector(".shape.chosen");
    row?.scrollIntoView({ block: "nearest" });
    [...(row?.querySelectorAll("label") ?? [])].find((label) => label.textContent === field)?.querySelector("input")?.select();
  });
}

function arenas() {
  return shapes.filter(({ kind }) => kind === "arena" || kind === "grid");
}

/** @param {Shape} shape @param {number} index */
function shapeRow(shape, index) {
  const set = (/** @type {keyof Shape} */ key) => (/** @type {any} */ value) => change(index, { [key]: value });
  const whole = (/** @type {keyof Shape} */ key, /** @type {number} */ most) => (value = 1) =>
    change(index, { [key]: Math.max(1, Math.min(most, Math.round(value))) });
  const { kind, directions = [], world = [] } = shape;
  const first = {
    bar: () => [numberField("Length", shape.length, set("length"), "how long?"), textField("Unit", shape.unit, set("unit"))],
    grid: () => [numberField("Rows", shape.rows, whole("rows", 52)), numberField("Columns", shape.columns, whole("columns", 100))],
    mark: () => [
      h("p", {}, `Place ${shape.name}`),
      ...["x", "y"].map((label, axis) => numberField(label, world[axis] ?? undefined, (value) => {
        const both = currentShapes()[index].world ?? [];
        change(index, { world: both.map((old, each) => (each === axis ? value ?? null : old)) });
      }, shape.unit)),
    ],
  }[/** @type {string} */ (kind)] ?? (() => [textField(`${TOOLS[kind][0]} name`, shape.name, (name) => (name ? change(index, { name }) : save()))]);
  const anchor = () => choiceField("Goes by the object's", shape.anchor ?? "", [["", table.ground ? "feet (default)" : "centre (default)"], ["centre", "centre"], ["bottom", "feet"], ["top", "top"]], (value) => change(index, { anchor: value || undefined }));
  const second = {
    grid: () => [choiceField("Shape", shape.form, [["circle", "round"], ["rectangle", "rectangular"]], (form) => change(index, { form, formChosen: true })), numberField("Size, %", shape.size, whole("size", 100))],
    zone: () => [anchor()],
    line: () => [
      ...directions.map((name, way) => textField(way ? "Other way" : "One way", name, (value) =>
        change(index, { directions: currentShapes()[index].directions?.map((old, each) => (each === way && value) || old) }))),
      anchor(),
    ],
    arena: () => (shape.count === undefined ? [] : [numberField("Animals in this one", shape.count, (count = 0) => change(index, { count }))]),
  }[/** @type {string} */ (kind)];
  const onclick = () => {
    chosen = Math.min(index, shapes.length - 1);
    store.changed();
  };
  const more = (index === chosen && second?.()) || [];
  return h(index === chosen ? "div.shape.chosen" : "div.shape", { "--colour": COLOURS[kind], "data-key": kind, onclick },
    h("div.row", {}, first(), button("✕", () => setTimeout(remove, 0, index), { kind: "quiet", title: `Remove ${TOOLS[kind][0]} ${shape.name}` })),
    more.length > 0 && h("div.row", {}, more));
}

function drawingCard() {
  const marks = shapes.filter(({ kind }) => kind === "mark");
  const tools = Object.entries(TOOLS).map(([kind, [name, key, title]]) =>
    button(name, () => pick(/** @type {Shape["kind"]} */ (kind)), { key, title, pressed: tool === kind }));
  const forms = Object.keys(FORMS).map((name) => button(name[0].toUpperCase() + name.slice(1), () => {
    [form, draft] = [name, null];
    store.changed();
  }, { pressed: form === name }));
  const setUnit = (/** @type {string} */ unit) => {
    currentShapes().forEach((shape) => shape.kind === "mark" && Object.assign(shape, { unit }));
    save();
  };
  const { ground } = store.state.settings;
  return card(["Draw on the picture", h("small", {}, "optional")],
    h("div.columns.three", {}, tools),
    h("div", {}, (tool === "arena" || tool === "zone") && h("div.segments", {}, forms)),
    shapes.map(shapeRow),
    marks.length > 0 && textField("Unit on the ground", marks[0].unit, setUnit),
    marks.length > 0 && h(ground.startsWith("The") ? "p.good" : "p.warn", {}, ground || "Give the x and y of four or more places, not in a line."),
    table.scale && h("p.good", {}, table.ground && ground.startsWith("The") ? "The ground is used in place of the scale." : `One ${table.unit ?? "mm"} is ${+table.scale.toPrecision(4)} pixels.`));
}

function findingCard() {
  const option = (/** @type {string} */ name) => (/** @type {any} */ value) => {
    currentShapes();
    save({ [name]: value || undefined });
  };
  const motion = (table.detector ?? "motion") === "motion";
  const setDetector = (/** @type {string} */ name) =>
    save({ detector: name === "motion" ? undefined : name, classes: undefined, polarity: undefined, threshold: undefined, body_size: undefined });
  const setEach = (/** @type {number | undefined} */ count) => {
    currentShapes();
    arenas().forEach((shape) => Object.assign(shape, { count }));
    save();
  };
  const counts = [...new Set(arenas().map(({ count }) => count))];
  return card("What to track",
    choiceField("Find", table.detector ?? "motion", [["motion", "Whatever moves, with a fixed camera"], ["objects", "People, vehicles and common objects"], ["faces", "Faces"], ["plates", "Number plates"]], setDetector),
    table.detector === "objects" && textField("Only these", table.classes, option("classes"), { placeholder: "person, car" }),
    counts.length
      ? numberField("Animals in each arena", counts.length > 1 ? undefined : counts[0], setEach, counts.length > 1 ? "differs" : "unknown")
      : numberField("How many, if always the same", table.count, option("count"), "unknown"),
    h("details", {}, h("summary", {}, "More settings"),
      motion && h("div.row", {},
        choiceField("Animals are", table.polarity ?? "", [["", "automatic"], ["dark", "dark"], ["light", "light"], ["both", "both"]], option("polarity")),
        numberField("Contrast", table.threshold, option("threshold"), "auto"),
        numberField("Length, px", table.body_size, option("body_size"), "auto")),
      numberField("Frames captured a second, for a time-lapse", table.fps, option("fps"), `${+store.state.video.fps.toFixed(3)}`),
      checkField("Use later frames to undo swaps and fill gaps", Boolean(table.offline), option("offline"))));
}

function runCard() {
  return h("section.pinned", {},
    button("See what the detector sees", () => post("start/try", { frame: player.frame }), { disabled: isRunning() }),
    button(store.state.tracks ? "Track the video again" : "Track the video", () => post("start/track"), { kind: "primary", disabled: isRunning() }),
    store.state.tracks?.edits ? h("p", {}, "A new run starts without your corrections. Undo brings them back.") : null);
}

/** @type {import("./store.js").Tab} */
export const setup = {
  name: "Set up",
  panel() {
    currentShapes();
    const saved = store.state.settings.drawing && h("section", {}, h("p", {}, `Saved in ${store.state.config}. Give that file to --config to use this set-up for other videos.`));
    const isNew = !store.state.undo && !store.state.tracks;
    const other = isNew && h("section", {}, h("p", {}, "To anonymise this video, go to ", h("a", { href: "#masks" }, "Masks"), "."));
    return [drawingCard(), findingCard(), saved || other, runCard()];
  },
  hint() {
    if (tool) return TOOLS[tool][2] + (tool === "arena" || tool === "zone" ? ` ${FORMS[form]}` : "");
    return shapes[chosen] ? "Drag the white dots to adjust it, or drag the shape to move it." : "";
  },
  query: () => "show=trial",
  cursor: () => (tool ? "crosshair" : ""),
  draw(pen) {
    currentShapes().forEach((shape, index) => drawShape(pen, shape, { chosen: index === chosen }));
    const next = draft?.form === "polygon" && stage.pointer ? [stage.pointer] : [];
    if (draft && draft.points.length + next.length > 1) drawShape(pen, { ...draft, points: [...draft.points, ...next] }, { chosen: true });
    pen.marks([]);
  },
  press(at) {
    const [slack, shape] = [9 / scales()[0], currentShapes()[chosen]];
    if (tool === "mark" || ((tool === "arena" || tool === "zone") && form === "polygon")) return null;
    if (tool) {
      const made = (draft = newShape(tool, at));
      return {
        move: (to) => (made.points = made.kind === "grid" ? cornersOf(boundsOf([at, to])) : [at, to]),
        end: (moved) => (moved ? finishDraft() : (draft = null)),
      };
    }
    const corner = shape ? shape.points.findIndex((point) => distance(point, at) < slack) : -1;
    if (!shape || (corner < 0 && !touches(shape, at, slack))) return null;
    const before = shape.points;
    dragging = true;
    return {
      move(to) {
        shape.points = before.map((point, index) => (corner < 0 || corner === index ? point.map((value, axis) => value + to[axis] - at[axis]) : point));
      },
      end(moved) {
        dragging = false;
        if (moved) save();
        else setup.click(at);
      },
    };
  },
  click(at) {
    const slack = 9 / scales()[0];
    if (!tool) {
      const area = (/** @type {number} */ index) => ((box) => (box[2] - box[0]) + (box[3] - box[1]))(boundsOf(shapes[index].points));
      chosen = [...shapes.keys()].filter((index) => touches(shapes[index], at, slack)).sort((a, b) => area(a) - area(b))[0] ?? -1;
    } else if (!draft) {
      draft = newShape(tool, at);
      if (tool === "mark") finishDraft();
    } else if (draft.points.some((point) => distance(point, at) < slack)) finishDraft();
    else draft.points.push(at);
  },
  keys: {
    ...Object.fromEntries(Object.entries(TOOLS).map(([kind, [, key]]) => [key.toLowerCase(), () => pick(/** @type {Shape["kind"]} */ (kind))])),
    enter: finishDraft,
    delete: () => remove(chosen),
    escape: () => ([tool, draft, chosen] = [null, null, -1]),
  },
  timeline: () => ({ lanes: [], chosen: [], ticks: [] }),
  choose() {},
};
