// One tab's exchange with the server. An answer is stored in the browser until the server has it.

import { RejectedError, newId, postOnce, request } from "./server.js";
import { Store, claimTabId } from "./storage.js";

// After these, the same answer may be accepted once the page is opened again.
const TEMPORARY_STATUSES = [401, 403, 409];

export class Session {
  person = sessionStorage.getItem("person");
  #tab = claimTabId();
  #served;
  #outbox;
  #drafts;
  #showProblem;

  constructor({ project, mode }, showProblem) {
    this.#served = { project, mode };
    this.#outbox = new Store("unsent", this.#served);
    this.#drafts = new Store("draft", this.#served);
    this.#showProblem = showProblem;
  }

  // Sends a request that changes no answer.
  ask(address, content) {
    const onRetry = (cause) => this.#showProblem(`${cause} Trying again…`);
    return request(address, this.#body(content), onRetry);
  }

  // Sends an answer, a skip or an undo, and returns the next turn.
  async save(action, content) {
    const unsent = { action, body: this.#body({ id: newId(), ...content }), at: Date.now() };
    this.#outbox.set(unsent.body.id, unsent);
    try {
      return await this.#deliver(unsent);
    } catch (error) {
      if (!TEMPORARY_STATUSES.includes(error.status)) this.#outbox.delete(unsent.body.id);
      throw error;
    }
  }

  // Sends what an earlier page could not. Returns a message about it, or "".
  async sendUnsent() {
    const messages = new Set();
    for (const unsent of this.#outbox.values().sort((one, other) => one.at - other.at)) {
      try {
        const { notice } = await this.#deliver(unsent);
        messages.add(notice || `Your last ${unsent.action} has now been saved.`);
      } catch (error) {
        if (!(error instanceof RejectedError)) throw error;
        this.#outbox.delete(unsent.body.id);
        const { name, labels = [] } = unsent.body;
        messages.add(`The server refused your ${unsent.action} for ${name} (${labels.join(", ")}).`);
      }
    }
    return [...messages].join(" ");
  }

  leave() {
    if (this.person) postOnce("leave", this.#body());
  }

  // Returns the unfinished work on a task, unless its file or its answers have changed since.
  draft(task) {
    const draft = this.#drafts.get(`${task.key}/${this.person}`);
    return draft?.version === versionOf(task) ? draft : null;
  }

  keepDraft(task, draft) {
    this.#drafts.set(`${task.key}/${this.person}`, { ...draft, version: versionOf(task) });
  }

  dropDraft(key, person = this.person) {
    this.#drafts.delete(`${key}/${person}`);
  }

  async #deliver({ action, body }) {
    const onRetry = (cause) =>
      this.#showProblem(`Not saved yet, but kept in this browser. ${cause} Trying again…`);
    const turn = await request(action, body, onRetry);
    this.#outbox.delete(body.id);
    if (action !== "undo") this.dropDraft(body.image, body.person);
    return turn;
  }

  #body(content) {
    return { ...this.#served, person: this.person, tab: this.#tab, ...content };
  }
}

const versionOf = (task) => [task.sha256, ...task.earlier.map((answer) => answer.id)].join();
