/** The cards with which tracks and masks are exported. */

import { button, card, h } from "./dom.js";
import { isRunning, post, store } from "./store.js";

/**
 * @param {"tracks" | "masks"} kind
 * @param {string} label
 * @param {() => object} options
 * @param {...import("./dom.js").Child} children
 */
export function exportCard(kind, label, options, ...children) {
  const made = store.state.exports[kind];
  const link = (/** @type {string} */ name) => h("a", { href: `exports/${encodeURIComponent(name)}`, target: "_blank" }, name);
  const current = made?.current && JSON.stringify(made.options) === JSON.stringify(options());
  return [
    card("Export", ...children,
      made && (current ? h("p.good", {}, `Saved in ${store.state.folder}`) : h("p.warn", {}, "These files lack your latest changes. Export again.")),
      made && made.files.map(link)),
    h("section.pinned", {}, button(label, () => post(`start/export-${kind}`, options()), { kind: "primary", disabled: isRunning() })),
  ];
}
