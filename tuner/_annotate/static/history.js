// The history dialog: a grid of answered images, each of which opens for editing.

import { button, byId, describe, element } from "./view.js";

const NOTES = {
  mine: ["You have not answered yet.", "Newest first. Choose one to change its answer."],
  disputed: ["No answers disagree.", "Choose one. Your answer then replaces the others."],
  incomplete: ["No answer is older than a class.", "Choose one to answer for the new classes too."],
};
const grid = byId("history-rows");

export class HistoryDialog {
  #session;
  #onEdit;
  #requests = 0;

  // `onEdit` gets the key of the chosen image, and the name of the list that it is in.
  constructor(session, onEdit) {
    this.#session = session;
    this.#onEdit = onEdit;
    byId("history-list").addEventListener("change", () => this.#load());
    byId("history-text").addEventListener("input", () => this.#load());
    grid.addEventListener("keydown", moveFocus);
  }

  async open(list) {
    byId("history-list").value = list;
    byId("history-text").value = "";
    await this.#load();
    byId("history").showModal();
    grid.scrollTop = 0;
    grid.firstElementChild?.focus();
  }

  async #load(offset = 0) {
    const [list, text] = [byId("history-list").value, byId("history-text").value];
    const number = ++this.#requests;
    const { rows, total } = await this.#session.ask("history", { list, text, offset });
    if (number !== this.#requests) return;
    const cards = rows.map((row) => this.#card(row, list));
    const shown = offset + rows.length;
    if (shown < total) cards.push(button("", "Show more", () => this.#load(shown), "more"));
    if (offset) {
      grid.lastElementChild.replaceWith(...cards);
      cards[0]?.focus();
    } else {
      grid.replaceChildren(...cards);
    }
    const [ifEmpty, advice] = NOTES[list];
    const nothing = text ? "Nothing matches." : ifEmpty;
    byId("history-note").textContent = total ? `${total.toLocaleString("en")} in all. ${advice}` : nothing;
  }

  #card({ key, name, answers, disputed, added }, list) {
    const src = `thumbnails/${key}?sha256=${answers.at(-1)?.sha256 ?? ""}`;
    const image = Object.assign(new Image(), { loading: "lazy", alt: "", src });
    const choose = () => {
      byId("history").close();
      this.#onEdit(key, list);
    };
    const card = button("", image, choose, disputed ? "card disputed" : "card");
    for (const answer of answers) {
      const isOwn = answer.person === this.#session.person && answers.length === 1;
      card.append(element("span", "answer", isOwn ? "" : `${answer.person}: `, describe(answer)));
    }
    const notes = [
      answers.length === 0 && "skipped",
      answers.some((answer) => answer.suggested.length) && "assisted",
      added.length > 0 && `not asked: ${added.join(", ")}`,
    ];
    for (const note of notes.filter(Boolean)) card.append(element("span", "detail", note));
    card.append(element("span", "detail file", name));
    card.title = name;
    return card;
  }
}

function moveFocus(event) {
  const cards = [...grid.children];
  const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  const by = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  if (!by) return;
  event.preventDefault();
  cards[cards.indexOf(document.activeElement) + by]?.focus();
}
