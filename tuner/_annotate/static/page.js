// The labelling page: it shows each task, and turns keys and clicks into answers.
// It moves on only after the server has confirmed that the answer is saved.

import { ClassCheck } from "./class-check.js";
import { noteAction } from "./double-clicks.js";
import { HistoryDialog } from "./history.js";
import { actionOf } from "./keys.js";
import { showPicture, zoomIn, zoomOut } from "./picture.js";
import { Questions } from "./questions.js";
import { RejectedError, request } from "./server.js";
import { Session } from "./session.js";
import { Stopwatch } from "./stopwatch.js";
import { fetchSuggestion } from "./suggestions.js";
import * as view from "./view.js";

const { byId } = view;
const POLL_MILLISECONDS = 5000;
const NO_CURSOR = -1;

const stopwatch = new Stopwatch();
const served = await request("project", null, view.showProblem);
const session = new Session(served, view.showProblem);
const historyDialog = new HistoryDialog(session, (key, list) => run(() => edit(key, list)));
let turn = null;
// The task on the screen: the turn's, or one from the history list that `editing` names.
let task = null;
let editing = null;
let questions = null;
let cursor = NO_CURSOR;
// The suggested classes, or null while they are being computed.
let suggested = [];

const isBusy = () => document.body.dataset.state === "busy";
const isDialogOpen = () => document.querySelector("dialog[open]") !== null;

// The stopwatch runs only while an image is visible and can be answered.
function updateStopwatch() {
  if (questions && !isBusy() && !isDialogOpen() && !document.hidden) stopwatch.touch();
  else stopwatch.stop();
  byId("paused").hidden = true;
}

function keepDraft() {
  if (!questions || isBusy()) return;
  const ticked = questions.isMultiSelect ? questions.labels : [];
  session.keepDraft(task, { seconds: stopwatch.seconds, ticked, suggested });
}

// Does work that needs the server, and takes no input meanwhile. Returns an error message, or "".
async function run(work) {
  if (isBusy() && turn) return "";
  stopwatch.stop();
  keepDraft();
  noteAction();
  document.body.dataset.state = "busy";
  let problem = "";
  try {
    await work();
  } catch (error) {
    if (!(error instanceof RejectedError)) throw error;
    problem = error.message;
  }
  view.showProblem(problem);
  document.body.dataset.state = task ? "ready" : "done";
  updateStopwatch();
  return problem;
}

const nextTurn = (content) => run(async () => showTurn(await session.ask("turn", content)));

function save(action, content) {
  run(async () => {
    const saved = await session.save(action, content).catch((error) => {
      throw Object.assign(error, { message: `Not saved. ${error.message}` });
    });
    view.showNotice(saved.notice || (editing && action === "answer" ? `Saved ${task.name}.` : ""));
    // A list of images that need a second look is worked through to its end.
    const list = editing !== "mine" && action === "answer" && !saved.notice ? editing : null;
    const [next] = list ? (await session.ask("history", { list })).rows : [];
    turn = saved;
    await (next ? edit(next.key, list) : showTurn(saved));
  });
}

function reply(action, content) {
  const { key: image, name, sha256, class_list, earlier } = task;
  const replaces = editing ? earlier.map((answer) => answer.id) : [];
  const about = { image, name, sha256, class_list, replaces, suggested: suggested ?? [] };
  save(action, { ...about, seconds: stopwatch.stop(), ...content });
}

async function edit(key, list) {
  await showTask(await session.ask("edit", { image: key }), list);
}

async function showTurn(next) {
  turn = next;
  await showTask(turn.task, null);
}

async function showTask(next, list) {
  const isShown = await showPicture(next, turn);
  [task, editing] = [next, list];
  const draft = task && session.draft(task);
  const onAnswer = (answer) => reply("answer", answer);
  const wasSearching = questions?.isSearching;
  if (!isShown) questions = null;
  else if (task.question) questions = new ClassCheck(task, onAnswer);
  else questions = new Questions(served.mode, task, draft?.ticked, onAnswer);
  // The search stays open, or the next name that is typed would be taken for shortcuts.
  if (wasSearching) questions?.search(byId("typed").value);
  cursor = questions?.typed ? 0 : NO_CURSOR;
  stopwatch.reset(Math.max(task?.seconds ?? 0, draft?.seconds ?? 0));
  findSuggestion(draft?.suggested);
  view.showProgress(turn, task, editing, session.person);
  draw();
}

// A suggestion that was on the screen before a reload still counts as seen.
async function findSuggestion(seen) {
  const about = task;
  suggested = seen?.length ? seen : (task?.suggested ?? []);
  if (!served.suggestions || !questions || editing || suggested.length) return;
  suggested = null;
  const labels = await fetchSuggestion(task.key, turn.next_key, () => task === about);
  if (task !== about) return;
  suggested = served.mode === "lpa-1" ? labels.slice(0, 1) : labels;
  drawSuggestion();
}

function drawSuggestion() {
  const isExpected = Boolean(questions) && (suggested?.length > 0 || (served.suggestions && !editing));
  const pick = (name) => step(() => questions.chooseClass(name));
  const state = { ...served, suggested, ticked: questions?.labels, hasKey: !questions?.isSearching };
  view.showSuggestion(isExpected && state, accept, pick);
}

function draw() {
  view.showStep(questions ?? view.noImageMessage(turn, task), cursor, choose);
  drawSuggestion();
  byId("find").hidden = !questions?.canSearch;
  byId("none").hidden = Boolean(task?.question);
  byId("none").disabled = !questions;
  const buttons = [];
  const isTicking = questions?.isMultiSelect && !questions.typed;
  if (questions && !questions.isAtTop && (questions.typing || !isTicking)) {
    buttons.push(view.button("Esc", "Back", back));
  } else if (editing && (questions?.isAtTop ?? true)) {
    buttons.push(view.button("Esc", "Leave unchanged", back));
  }
  if (isTicking || questions?.typing === "count") {
    const saves = questions.isAtTop || questions.typing;
    buttons.push(view.button("Enter", saves ? "Save" : "Done here", saves ? finish : back, "main"));
  }
  if (!task && turn.skipped) {
    buttons.push(view.button("Enter", "Look at the skipped images again", enter, "main"));
  }
  byId("onward").replaceChildren(...buttons);
}

// Applies a change to the questions and redraws, unless an answer is being saved.
function step(change) {
  if (!questions || isBusy()) return;
  view.showProblem("");
  change();
  draw();
  keepDraft();
}

function choose(at) {
  step(() => {
    const option = questions.options[at];
    const staysOnList = option?.ticked !== undefined && !questions.typing;
    option?.choose();
    if (option && !staysOnList) cursor = NO_CURSOR;
  });
}

function back() {
  if (editing && !isBusy() && (questions?.isAtTop ?? true)) {
    nextTurn();
    session.dropDraft(task.key);
  }
  step(() => {
    questions.back();
    cursor = NO_CURSOR;
  });
}

function search() {
  step(() => {
    questions.search();
    cursor = NO_CURSOR;
  });
}

function move(by) {
  step(() => {
    const { length } = questions.options;
    const from = cursor === NO_CURSOR && by < 0 ? 0 : cursor;
    if (length) cursor = (from + by + length) % length;
  });
}

const finish = () => step(() => view.showProblem(questions.finish()));
const accept = () => step(() => suggested?.length && questions.accept(suggested));

function enter() {
  if (!questions) {
    if (!task) nextTurn({ with_skipped: true });
  } else if (questions.isMultiSelect && !questions.typing) {
    (questions.isAtTop ? finish : back)();
  } else if (cursor === NO_CURSOR && (questions.isMultiSelect || questions.typing === "count")) {
    finish();
  } else {
    choose(cursor);
  }
}

function none() {
  if (questions && !questions.isAtTop && (questions.typing !== "search" || questions.typed)) {
    // Inside a super-class, "none of these" is about that super-class and not the whole image.
    back();
  } else if (questions?.labels.length) {
    view.showProblem(`Untick ${questions.labels.join(", ")} first, or save with Enter.`);
  } else if (questions) {
    reply("answer", { labels: [] });
  }
}

function askName() {
  byId("name").value = session.person ?? localStorage.getItem("person") ?? "";
  if (!byId("welcome").open) byId("welcome").showModal();
  byId("name").select();
  updateStopwatch();
}

async function begin(name) {
  const earlier = turn ? session.person : null;
  if (earlier && earlier !== name) {
    keepDraft();
    session.leave();
    questions = null;
  }
  session.person = name;
  byId("welcome").close();
  const problem = await nextTurn();
  byId("name-problem").textContent = problem;
  if (problem) {
    session.person = earlier;
    if (earlier) await nextTurn();
    askName();
    return;
  }
  for (const storage of [sessionStorage, localStorage]) storage.setItem("person", name);
  byId("person").textContent = name;
}

const actions = {
  enter, back, none, choose, search, zoomIn, zoomOut,
  down: () => move(1),
  up: () => move(-1),
  chooseMarked: () => choose(cursor),
  space: () => (cursor === NO_CURSOR ? accept() : choose(cursor)),
  tickSuggested: () => step(() => questions.isMultiSelect && questions.tick(suggested ?? [])),
  skip: () => task && !editing && reply("skip"),
  undo: () => turn.last && save("undo", { undoes: turn.last.id, name: turn.last.image }),
  history: () => run(() => historyDialog.open(turn.disagreements && !task ? "disputed" : "mine")),
  summary: () => run(async () => view.showSummary(await request("summary", null, view.showProblem))),
  rename: askName,
};
const BUTTONS = {
  none: "none", skip: "skip", undo: "undo", find: "search",
  "show-history": "history", "show-summary": "summary", person: "rename",
};

for (const [id, action] of Object.entries(BUTTONS)) {
  byId(id).addEventListener("click", () => turn && !isBusy() && actions[action]());
}
document.addEventListener("keydown", (event) => {
  if (!turn || isDialogOpen() || event.isComposing) return;
  const action = actionOf(event, questions, actions);
  // A click on the picture takes the focus from the text field.
  const isText = event.key.length === 1 && !event.ctrlKey && !event.metaKey;
  if (!action && isText && questions?.typing && event.target === document.body) byId("typed").focus();
  if (!action) return;
  event.preventDefault();
  // Ignore the repeats of a held key, which would answer for images that nobody has seen.
  if (!isBusy() && (!event.repeat || ["ArrowUp", "ArrowDown"].includes(event.key))) action();
});
for (const input of ["keydown", "pointerdown", "pointermove", "wheel", "visibilitychange"]) {
  document.addEventListener(input, updateStopwatch, { capture: true, passive: true });
}
// A click must not move the focus, or Enter would press the clicked button again.
document.addEventListener("mousedown", (event) => {
  if (event.target.closest("button")) event.preventDefault();
});
for (const id of ["summary", "history"]) byId(id).addEventListener("close", updateStopwatch);
byId("welcome").addEventListener("close", () => (session.person ? updateStopwatch() : askName()));
byId("name-form").addEventListener("submit", (event) => {
  event.preventDefault();
  begin(byId("name").value.trim());
});
byId("typed").addEventListener("input", () =>
  step(() => {
    questions.typed = byId("typed").value;
    cursor = questions.typing === "search" && questions.typed ? 0 : NO_CURSOR;
  }),
);
addEventListener("pagehide", () => {
  keepDraft();
  session.leave();
});
// A page that comes back from the browser's cache has given up its tab's id.
addEventListener("pageshow", (event) => event.persisted && location.reload());
setInterval(() => {
  byId("paused").hidden = !stopwatch.isIdle;
  if (stopwatch.isRunning) keepDraft();
}, 1000);
// While other people have the last images, keep asking whether one has become free.
setInterval(() => turn?.with_others && !editing && !isDialogOpen() && nextTurn(), POLL_MILLISECONDS);

view.showTitle(served);
view.showNotice(await session.sendUnsent());
if (session.person) begin(session.person);
else askName();
