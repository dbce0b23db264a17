// Maps key presses to the page's actions.

import { OPTION_KEYS } from "./view.js";

const ALWAYS = { Enter: "enter", Escape: "back", ArrowDown: "down", ArrowUp: "up" };
// These cannot start the name of a class, so they also work in a search field that is empty.
const BEFORE_TYPING = { "/": "search", "?": "summary", " ": "space", arrowleft: "history" };
const LETTERS = { n: "none", s: "skip", u: "undo" };
const OTHERS = { backspace: "back", "+": "zoomIn", "=": "zoomIn", "-": "zoomOut" };

// Returns the function that a key press calls, or nothing if the browser should handle the key.
export function actionOf(event, questions, actions) {
  const key = event.key.toLowerCase();
  const hasText = Boolean(questions?.typing && questions.typed);
  if (event.ctrlKey || event.metaKey || event.altKey) {
    return key === "z" && !event.altKey && !event.shiftKey && !hasText ? actions.undo : null;
  }
  // Enter and Space press a button that has the focus, as they usually do.
  const isOnButton = event.target instanceof HTMLButtonElement && !event.target.closest("dialog");
  if (isOnButton && ["enter", " "].includes(key)) return null;
  if (ALWAYS[event.key]) return actions[ALWAYS[event.key]];
  if (BEFORE_TYPING[key] && !hasText) {
    return key === " " && event.shiftKey ? actions.tickSuggested : actions[BEFORE_TYPING[key]];
  }
  // A count has no letters, so N, S and U still work while one is typed, unless after a search.
  if (questions?.typing) return questions.isSearching ? null : actions[LETTERS[key]];
  const own = questions?.options.findIndex((option) => option.key === key) ?? -1;
  const at = own < 0 ? OPTION_KEYS.indexOf(key) : own;
  return at < 0 ? actions[LETTERS[key] ?? OTHERS[key]] : () => actions.choose(at);
}
