/** The cards with which tracks and masks are exported. */

import { button, card, h } from "./dom.js";
import { isRunning, post, store } from "./store.js";

/**
 * @param {"tracks" | "masks"} kind
 * @param {string} label
 * @param {string} what the files that it makes
 * @param {...import("./dom.js").Child} choices They stay in view with the button, so that nobody exports without seeing them.
 */
export function exportCard(kind, label, what, ...choices) {
  const made = store.state.exports[kind];
  const link = (/** @type {string} */ name) => h("a", { href: `exports/${encodeURIComponent(name)}`, target: "_blank" }, name);
  return [
    card("Export", h("p", {}, what),
      made && (made.current ? h("p.good", {}, `Saved in ${store.state.folder}`) : h("p.warn", {}, "These files lack your latest changes. Export again.")),
      made && made.files.map(link)),
    h("section.pinned", {}, choices.length > 0 && h("div.row.choices", {}, choices),
      button(label, () => post(`start/export-${kind}`), { kind: "primary", disabled: isRunning() })),
  ];
}
