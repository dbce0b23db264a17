// Loads and shows the image, and zooms it with the wheel, two fingers, a double tap or buttons.

import { byId } from "./view.js";

const MAX_SCALE = 12;
const STEP = 1.6;
const DOUBLE_TAP_SCALE = 3;
const DOUBLE_TAP_MILLISECONDS = 400;
const TAP_PIXELS = 16;

const frame = byId("picture");
const pointers = new Map();
let preloaded = null;
// The image's transform. x and y are in pixels from the centre of the frame.
let zoom = { scale: 1, x: 0, y: 0 };
let pressedAt = null;
let lastTap = null;

// A page reuses an image that it has loaded, whatever the server's headers say. With the hash in
// its address, a file that has been replaced is loaded again.
const addressOf = (key, sha256) => key && `images/${key}?sha256=${sha256}`;

function load(src) {
  const image = Object.assign(new Image(), { src, alt: "The image to label" });
  image.draggable = false;
  const loaded = new Promise((resolve) => {
    image.onload = () => resolve(true);
    image.onerror = () => resolve(false);
  });
  return { src, image, loaded };
}

// Shows the task's image, or nothing, and preloads the turn's next one. Returns whether there is
// an image on the screen.
export async function showPicture(task, turn) {
  const src = addressOf(task?.key, task?.sha256);
  const next = addressOf(turn.next_key, turn.next_sha256);
  let picture = src && preloaded?.src === src ? preloaded : null;
  if (src && !(await picture?.loaded)) picture = load(src);
  const isShown = Boolean(await picture?.loaded);
  frame.replaceChildren(...(isShown ? [picture.image] : []));
  setZoom(1, 0, 0);
  if (preloaded?.src !== next) preloaded = next ? load(next) : null;
  return isShown;
}

function setZoom(scale, x, y) {
  const image = frame.firstElementChild;
  if (!image) return;
  const { clientWidth: width, clientHeight: height } = frame;
  const fit = Math.min(width / image.naturalWidth, height / image.naturalHeight);
  // The image may move only as far as it reaches beyond the frame.
  const limit = (shift, size, room) => {
    const most = Math.max(0, (size * fit * scale - room) / 2);
    return Math.min(most, Math.max(-most, shift));
  };
  zoom = { scale, x: limit(x, image.naturalWidth, width), y: limit(y, image.naturalHeight, height) };
  image.style.transform = `translate(${zoom.x}px, ${zoom.y}px) scale(${scale})`;
  frame.classList.toggle("zoomed", scale > 1);
  byId("zoom-out").disabled = scale === 1;
}

// Multiplies the scale, and moves the point of the image that is at `from` to `to`.
function zoomBy(factor, from = { x: 0, y: 0 }, to = from) {
  const wanted = Math.min(MAX_SCALE, zoom.scale * factor);
  const scale = wanted < 1.001 ? 1 : wanted;
  const growth = scale / zoom.scale;
  setZoom(scale, to.x - (from.x - zoom.x) * growth, to.y - (from.y - zoom.y) * growth);
}

export const zoomIn = () => zoomBy(STEP);
export const zoomOut = () => zoomBy(1 / STEP);

function pointOf(event) {
  const { left, top, width, height } = frame.getBoundingClientRect();
  return { x: event.clientX - left - width / 2, y: event.clientY - top - height / 2 };
}

const distance = (one, other) => Math.hypot(one.x - other.x, one.y - other.y);

// Returns the centre of the fingers on the image, and the distance between them.
function grip() {
  const [one, other = one] = pointers.values();
  return { x: (one.x + other.x) / 2, y: (one.y + other.y) / 2, span: distance(one, other) || 1 };
}

function onTap(point, time) {
  const isSecond =
    lastTap && time - lastTap.time < DOUBLE_TAP_MILLISECONDS && distance(point, lastTap) < 2 * TAP_PIXELS;
  if (isSecond) zoomBy(zoom.scale > 1 ? 0 : DOUBLE_TAP_SCALE, point);
  lastTap = isSecond ? null : { ...point, time };
}

frame.addEventListener("pointerdown", (event) => {
  if (event.button !== 0) return;
  frame.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, pointOf(event));
  pressedAt = pointers.size === 1 ? pointOf(event) : null;
});
frame.addEventListener("pointermove", (event) => {
  if (!pointers.has(event.pointerId)) return;
  const before = grip();
  pointers.set(event.pointerId, pointOf(event));
  const after = grip();
  zoomBy(after.span / before.span, before, after);
});
frame.addEventListener("pointerup", (event) => {
  const point = pointOf(event);
  const wasDown = pointers.delete(event.pointerId);
  if (wasDown && pressedAt && distance(pressedAt, point) < TAP_PIXELS) onTap(point, event.timeStamp);
});
frame.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));
frame.addEventListener(
  "wheel",
  (event) => {
    event.preventDefault();
    // A pinch on a touchpad arrives as the wheel with Ctrl, in much smaller steps.
    zoomBy(Math.exp(-event.deltaY / (event.ctrlKey ? 100 : 400)), pointOf(event));
  },
  { passive: false },
);
byId("zoom-in").addEventListener("click", zoomIn);
byId("zoom-out").addEventListener("click", zoomOut);
