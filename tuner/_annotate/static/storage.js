// What the browser keeps over a reload: the tab's id, the unsent answers, and unfinished work.

import { newId } from "./server.js";

const read = (key) => JSON.parse(localStorage.getItem(key));
const write = (key, value) => localStorage.setItem(key, JSON.stringify(value));

// Returns an id that no other open tab has. A reloaded or reopened page gets its old id back, and
// so its image. sessionStorage alone would not do, since a duplicated tab gets a copy of it.
export function claimTabId() {
  const unused = read("unused-tabs") ?? [];
  const isReload = performance.getEntriesByType("navigation")[0]?.type === "reload";
  const id = (isReload && sessionStorage.getItem("tab")) || unused.at(-1) || newId();
  write("unused-tabs", unused.filter((other) => other !== id));
  sessionStorage.setItem("tab", id);
  addEventListener("pagehide", () => write("unused-tabs", [...(read("unused-tabs") ?? []), id]));
  return id;
}

// Stored values of one kind, for one project and mode. Each has a key of its own, so that tabs
// never overwrite each other's.
export class Store {
  #prefix;

  constructor(kind, { project, mode }) {
    this.#prefix = `${kind}/${project}/${mode}/`;
  }

  get(key) {
    return read(this.#prefix + key);
  }

  set(key, value) {
    write(this.#prefix + key, value);
  }

  delete(key) {
    localStorage.removeItem(this.#prefix + key);
  }

  values() {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(this.#prefix));
    return keys.map(read).filter(Boolean);
  }
}
