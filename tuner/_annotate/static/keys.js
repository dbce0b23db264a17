// Maps key presses to the page's actions.

import { OPTION_KEYS, byId } from "./view.js";

const ALWAYS = { Enter: "enter", Escape: "back", ArrowDown: "down", ArrowUp: "up" };
// These cannot start the name of a class, so they also work in a text field that is empty.
const BEFORE_TYPING = { "/": "search", "?": "summary", " ": "space", arrowleft: "history" };
// In a search, the rest of a name may follow a chosen result. So Space accepts no suggestion there.
const BEFORE_SEARCHING = { ...BEFORE_TYPING, " ": "chooseMarked" };
const LETTERS = { n: "none", s: "skip", u: "undo" };
const OTHERS = { backspace: "back", "+": "zoomIn", "=": "zoomIn", "-": "zoomOut" };

// Returns the function that a key press calls, or nothing if the browser should handle the key.
export function actionOf(event, questions, actions) {
  const key = event.key.toLowerCase();
  const hasText = Boolean(questions?.typing && byId("typed").value);
  if (event.ctrlKey || event.metaKey || event.altKey) {
    return key === "z" && !event.altKey && !event.shiftKey && !hasText ? actions.undo : null;
  }
  // Enter and Space press a button that has the focus, as they usually do.
  const isOnButton = event.target instanceof HTMLButtonElement && !event.target.closest("dialog");
  if (isOnButton && ["enter", " "].includes(key)) return null;
  if (ALWAYS[event.key]) return actions[ALWAYS[event.key]];
  if (questions?.isSearching) return hasText ? null : actions[BEFORE_SEARCHING[key]];
  if (BEFORE_TYPING[key] && !hasText) {
    return key === " " && event.shiftKey ? actions.tickSuggested : actions[BEFORE_TYPING[key]];
  }
  // A count has no letters, so N, S and U still work while one is typed.
  if (questions?.typing) return actions[LETTERS[key]];
  const own = questions?.options.findIndex((option) => option.key === key) ?? -1;
  const at = own < 0 ? OPTION_KEYS.indexOf(key) : own;
  return at < 0 ? actions[LETTERS[key] ?? OTHERS[key]] : () => actions.choose(at);
}
