// Updates the DOM. Names come from users' files, so they are inserted as text and never as HTML.

// The options' shortcuts, in keyboard order. N, S and U are kept for None, Skip and Undo.
export const OPTION_KEYS = [..."1234567890qwertyiopadfghjklzxcvbm"];
const OPTIONS_SHOWN = 500;
const ROWS_IN_ONE_COLUMN = 13;
const NOTICE_MILLISECONDS = 8000;
const MODE_NAMES = { "lpa-1": "LPA-I", "lpa-2": "LPA-II", "lpa-3": "LPA-III", ipa: "IPA" };

let isReview = false;
let noticeTimer = null;
// The step whose options are shown, which of its lists that is, and how far its first is scrolled.
let shown = { step: null, list: "", topScroll: 0 };

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

export function button(key, text, onClick, className) {
  const made = element("button", className, text);
  if (key) made.prepend(element("kbd", "", key));
  made.type = "button";
  made.addEventListener("click", onClick);
  return made;
}

export function showProblem(text) {
  byId("problem").textContent = text;
  byId("problem").hidden = !text;
}

export function showNotice(text) {
  Object.assign(byId("notice"), { textContent: text, hidden: !text });
  clearTimeout(noticeTimer);
  if (text) noticeTimer = setTimeout(showNotice, NOTICE_MILLISECONDS, "");
}

export function showTitle({ project, mode }) {
  isReview = mode === "review";
  document.title = `${project} · tuner ${isReview ? "review" : "annotate"}`;
  byId("project").textContent = project;
  byId("mode").textContent = MODE_NAMES[mode] ?? mode;
}

export function showProgress(turn, task, editing, person) {
  const [answered, total] = [turn.answered, turn.total].map((n) => n.toLocaleString("en"));
  Object.assign(byId("bar"), { max: turn.total, value: turn.answered });
  byId("progress").textContent = `${answered} of ${total} ${isReview ? "answered" : "labelled"}, ${turn.yours} by you`;
  byId("file").textContent = task?.name ?? "";
  byId("last").textContent = turn.last ? `Last: ${describe(turn.last)}` : "";
  byId("undo").disabled = !turn.last;
  byId("skip").disabled = !task || Boolean(editing);
  const { disagreements } = turn;
  Object.assign(byId("disagreements"), { textContent: disagreements, hidden: !disagreements });
  byId("history-disputed").textContent = `Disagreements (${disagreements})`;
  showEarlier(task, editing, person);
}

function showEarlier(task, editing, person) {
  const sentences = (task?.earlier ?? []).map(
    (answer) => `${answer.person === person ? "You" : answer.person} said ${describe(answer)}.`,
  );
  if (editing) sentences.unshift("Editing.");
  if (task?.added.length) sentences.push(`New since: ${task.added.join(", ")}.`);
  Object.assign(byId("earlier"), { textContent: sentences.join(" "), hidden: !sentences.length });
}

// What to show in place of a question when there is no image to answer for.
export function noImageMessage(turn, task) {
  if (task) return { question: "This image did not load.", hint: "Reload the page, or skip it." };
  if (turn.answered < turn.total) {
    const hint = `Skipped by you: ${turn.skipped}. With other people: ${turn.with_others}.`;
    return { question: "No image is left for you.", hint };
  }
  const hint = turn.disagreements
    ? "All is saved, but some answers disagree. Settle them in History."
    : "All is saved. You can close this tab.";
  return { question: isReview ? "Every question is answered." : "Every image is labelled.", hint };
}

// The bar is under the picture, so that no option moves when a suggestion arrives.
export function showSuggestion(state, accept, pick) {
  const bar = byId("suggestion");
  bar.hidden = !state;
  if (!state) return;
  const { suggestions: source, mode, suggested, ticked, hasKey } = state;
  bar.title = source ? `Suggested from ${source}` : "";
  if (!suggested?.length) {
    bar.replaceChildren(suggested ? "No suggestion." : "Computing a suggestion…");
    return;
  }
  const chips = suggested.map((name) => {
    const chip = button("", name, () => pick(name), "chip");
    chip.classList.toggle("marked", ticked.includes(name));
    return chip;
  });
  const text = mode === "count" ? `Accept, ${suggested.length} in all` : "Accept";
  const acceptButton = Object.assign(button(hasKey ? "Space" : "", text, accept), { id: "accept" });
  bar.replaceChildren(element("span", "chips", element("span", "wide", "Suggested"), ...chips), acceptButton);
}

export function describe({ kind, labels, count, question, absent }) {
  if (kind === "skip") return "skipped";
  if (question && labels.length) return `${question}: yes`;
  if (question) return `${question}: ${absent.length ? "no" : "don't know"}`;
  return (labels.join(", ") || "none of these") + (count ? `, ${count} in all` : "");
}

export function showStep(step, cursor, choose) {
  const { question, hint, options = [], typing = null, typed = "", list = "" } = step;
  byId("question").textContent = question;
  byId("hint").textContent = hint;
  const field = byId("typed");
  field.hidden = !typing;
  field.inputMode = typing === "count" ? "numeric" : "text";
  field.placeholder = typing === "count" ? "Type the number, then Enter" : "Type part of a name. Esc leaves the search.";
  if (field.value !== typed) field.value = typed;
  if (typing) field.focus();
  else field.blur();

  const rows = options.slice(0, OPTIONS_SHOWN).map((option, at) => {
    const key = typing ? "" : (option.key ?? OPTION_KEYS[at] ?? "").toUpperCase();
    const row = button(key, element("span", "name", option.name), () => choose(at), "option");
    if (option.detail) row.append(element("span", "detail", option.detail));
    row.title = option.detail ?? "";
    if (option.ticked !== undefined) row.setAttribute("aria-pressed", option.ticked);
    row.classList.toggle("marked", Boolean(option.marked || option.ticked));
    row.classList.toggle("cursor", at === cursor);
    row.tabIndex = -1;
    return row;
  });
  if (options.length > rows.length) rows.push(element("p", "", "Press / to find the others."));
  if (typing && !options.length) rows.push(element("p", "", "No class has that in its name."));
  const isLong = options.length > ROWS_IN_ONE_COLUMN && !options.some((option) => option.detail);
  const scroll = scrollFor(step, list);
  byId("options").className = options[0]?.key ? "check" : (typing ?? (isLong ? "long" : ""));
  byId("options").replaceChildren(...rows);
  byId("options").scrollTop = scroll;
  rows[cursor]?.scrollIntoView({ block: "nearest" });
}

// Each list opens at its top. Going back returns to the same place among the super-classes.
function scrollFor(step, list) {
  const { scrollTop } = byId("options");
  const before = shown;
  if (step !== before.step) {
    shown = { step, list, topScroll: 0 };
    return 0;
  }
  shown = { step, list, topScroll: before.list ? before.topScroll : scrollTop };
  if (list === before.list) return scrollTop;
  return list ? 0 : shown.topScroll;
}

export function showSummary({ table, warnings }) {
  const rows = table.map((cells, index) => {
    const tag = index === 0 ? "th" : "td";
    return element("tr", "", ...cells.map((text) => element(tag, "", text)));
  });
  byId("summary-table").replaceChildren(...rows);
  const note = rows.length
    ? "Seconds are for one image, without idle and hidden time. Assisted answers are timed apart."
    : "There is no answer yet.";
  byId("summary-notes").textContent = [note, ...warnings.map((w) => `Warning: ${w}`)].join("\n");
  byId("summary").showModal();
}
