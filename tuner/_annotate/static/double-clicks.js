// Ignores the second half of a double click or tap. The first half changes what is under the
// pointer, so the second would answer a question that nobody has seen.

const MILLISECONDS = 400;
const PIXELS = 30;

let lastClick = null;
let isTouch = false;

// Call this when an action is sent. Until then only a finger needs the test of time, since the
// browser counts a mouse's clicks.
export function noteAction() {
  if (lastClick) lastClick.hasActed = true;
}

function isRepeat(event) {
  if (!lastClick) return false;
  const isNear = Math.hypot(event.clientX - lastClick.x, event.clientY - lastClick.y) < PIXELS;
  const isSoon = event.timeStamp - lastClick.time < MILLISECONDS;
  return isNear && (event.detail > 1 || (isSoon && (isTouch || lastClick.hasActed)));
}

document.addEventListener("pointerdown", (event) => (isTouch = event.pointerType !== "mouse"), true);
document.addEventListener(
  "click",
  (event) => {
    const isKeyboard = event.detail === 0;
    if (isKeyboard || !event.target.closest("button") || event.target.closest("#zoom")) return;
    if (isRepeat(event)) {
      event.preventDefault();
      event.stopPropagation();
    } else {
      lastClick = { x: event.clientX, y: event.clientY, time: event.timeStamp, hasActed: false };
    }
  },
  true,
);
