/** Building the page's elements. Text is only ever set as text, so file names and labels cannot become markup. */

/** @typedef {Node | string | number | false | null | undefined} Child */

const HANDLERS = /** @type {const} */ (["onclick", "onchange", "onfocus"]);

/**
 * An element. `tag` may carry classes, as in "p.warn". A property that starts with "--" is a style variable.
 * @param {string} tag
 * @param {Record<string, any>} properties
 * @param {...(Child | Child[])} children
 */
export function h(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(properties)) {
    if (value === undefined || value === null) continue;
    if (key.startsWith("--")) element.style.setProperty(key, value);
    else if (key.includes("-")) element.setAttribute(key, String(value));
    else Object.assign(element, { [key]: value });
  }
  element.append(...nodes(children.flat()));
  return element;
}

/** @param {Child[]} children */
function nodes(children) {
  return children.flatMap((child) => (child instanceof Node ? [child] : child || child === 0 ? [new Text(`${child}`)] : []));
}

/**
 * Make `parent` show `children`, keeping the elements that are there, and so the focus and what is being typed.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function show(parent, children) {
  const wanted = nodes(children);
  wanted.forEach((fresh, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(fresh);
    else if (old.nodeName !== fresh.nodeName || keyOf(old) !== keyOf(fresh)) old.replaceWith(fresh);
    else if (old instanceof HTMLElement && fresh instanceof HTMLElement) update(old, fresh);
    else if (!old.isEqualNode(fresh)) old.replaceWith(fresh);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/** @param {Node} node */
function keyOf(node) {
  return node instanceof HTMLElement ? node.dataset.key : undefined;
}

/** @param {HTMLElement} old @param {HTMLElement} fresh */
function update(old, fresh) {
  const { value, checked } = /** @type {HTMLInputElement} */ (fresh);
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (name === "style") old.style.cssText = value;
    else if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of HANDLERS) Object.assign(old, { [name]: fresh[name] });
  show(old, [...fresh.childNodes]);
  if (old instanceof HTMLInputElement) old.checked = checked;
  if (old instanceof HTMLSelectElement || (old instanceof HTMLInputElement && old !== document.activeElement)) {
    old.value = value;
  }
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {Child} label
 * @param {() => unknown} onclick
 * @param {{key?: string, kind?: string, disabled?: boolean, pressed?: boolean, title?: string}} options
 */
export function button(label, onclick, { key, kind = "", disabled, pressed, title } = {}) {
  const name = typeof label === "string" && label.length > 1 ? undefined : title;
  const properties = { onclick, disabled, title, "aria-pressed": pressed, "aria-label": name };
  return h(`button.${kind}`, properties, label, key && h("kbd", { "aria-hidden": true }, key));
}

/** An icon from the outline of a path in a square of 16. @param {string} outline */
export function icon(outline) {
  const [svg, path] = ["svg", "path"].map((name) => document.createElementNS("http://www.w3.org/2000/svg", name));
  svg.setAttribute("viewBox", "0 0 16 16");
  path.setAttribute("d", outline);
  svg.append(path);
  return svg;
}

/** @param {Child | Child[]} title @param {...(Child | Child[])} children */
export function card(title, ...children) {
  return h("section", { "data-key": [title].flat()[0] }, h("h2", {}, title), ...children);
}

/**
 * @param {string} label
 * @param {string | undefined} value
 * @param {(value: string) => unknown} change
 * @param {Record<string, any>} more
 */
export function textField(label, value, change, more = {}) {
  const onchange = (/** @type {any} */ event) => change(event.target.value.trim());
  return h("label", {}, label, h("input", { value: value ?? "", onchange, ...more }));
}

/**
 * A number, with a point or a comma before its decimals. An empty field gives undefined.
 * @param {string} label
 * @param {number | undefined} value
 * @param {(value: number | undefined) => unknown} change
 * @param {string} placeholder
 */
export function numberField(label, value, change, placeholder = "") {
  const parse = (/** @type {string} */ text) => {
    const number = Number(text.replace(",", "."));
    if (/^-?[1-9]\d{0,2},\d{3}$/.test(text)) toast(`Write ${text.replace(",", "")} or ${number}: “${text}” could be either.`, true);
    else if (Number.isFinite(number)) change(text ? number : undefined);
    else toast(`“${text}” is not a number.`, true);
  };
  return textField(label, value?.toString(), parse, { inputMode: "decimal", placeholder });
}

/**
 * @param {string} label
 * @param {string} value
 * @param {[string, string][]} choices each one's value and name
 * @param {(value: string) => unknown} change
 */
export function choiceField(label, value, choices, change) {
  const all = choices.some(([each]) => each === value) ? choices : [...choices, [value, value]];
  const options = all.map(([each, name]) => h("option", { value: each, selected: each === value }, name));
  const onchange = (/** @type {any} */ event) => change(event.target.value);
  return h("label", {}, label, h("select", { onchange, "aria-label": label }, options));
}

/** @param {string} label @param {boolean} checked @param {(checked: boolean) => unknown} change */
export function checkField(label, checked, change) {
  const onchange = (/** @type {any} */ event) => change(event.target.checked);
  return h("label.check", {}, h("input", { type: "checkbox", checked, onchange }), label);
}

/** A passing message over the video. @param {string} text */
export function toast(text, bad = false) {
  const element = h(bad ? "div.toast.bad" : "div.toast", { onclick: () => element.remove() }, sentence(text));
  byId("toasts").replaceChildren(element);
  setTimeout(() => element.remove(), bad ? 10000 : 3000);
}

/** @param {string} title @param {...Child} children */
export function dialog(title, ...children) {
  const element = /** @type {HTMLDialogElement} */ (byId("dialog"));
  element.replaceChildren(h("h2", {}, title, button("Close", () => element.close())), ...nodes(children));
  if (!element.open) element.showModal();
}

/** A message with a capital, unless it starts with a file's name. @param {string} text */
export function sentence(text) {
  return /^[a-z]+ /.test(text) ? text[0].toUpperCase() + text.slice(1) : text;
}

/** A time as a video player shows it. @param {number} seconds */
export function clock(seconds, decimals = 0) {
  const whole = Math.floor(seconds + 1e-6);
  const two = (/** @type {number} */ number) => `${number}`.padStart(2, "0");
  const minutes = whole >= 3600 ? `${Math.floor(whole / 3600)}:${two(Math.floor(whole / 60) % 60)}` : Math.floor(whole / 60);
  return `${minutes}:${two(whole % 60)}${decimals ? `.${two(Math.floor((seconds + 1e-6 - whole) * 100))}` : ""}`;
}

/** The context of a canvas, cleared, in CSS pixels. @param {HTMLCanvasElement} canvas @param {string} colour */
export function cleared(canvas, colour) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d", { alpha: false }));
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.fillStyle = colour;
  context.fillRect(0, 0, canvas.clientWidth, canvas.clientHeight);
  context.font = "600 12px system-ui, sans-serif";
  context.textBaseline = "middle";
  context.lineJoin = "round";
  return context;
}

/** A function that calls `draw` once, before the next paint, however often it is called. @param {() => void} draw */
export function beforePaint(draw) {
  let waiting = false;
  return () => {
    if (waiting) return;
    waiting = true;
    requestAnimationFrame(() => {
      waiting = false;
      draw();
    });
  };
}
