// The questions to ask about one image, and the choices made so far.
// This module does not use the DOM or the server.

const PROMINENT = "Which class is the most prominent?";
const FIRST = "Which is the first of these in the image?";
// For each mode: the question about the super-classes, then the one about the classes.
const QUESTIONS = {
  "lpa-1": ["What kind is the most prominent object?", PROMINENT],
  "lpa-2": [FIRST, PROMINENT],
  "lpa-3": [FIRST, FIRST],
  ipa: ["Open every super-class in the image.", "Tick every class in the image."],
};
QUESTIONS.count = QUESTIONS["lpa-1"];
QUESTIONS.review = QUESTIONS.ipa;
const COUNTS_SHOWN = 10;

// Search ignores case and accents.
const normalise = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().trim();

export class Questions {
  #mode;
  #groups;
  #onAnswer;
  #open = null;
  #labels;
  #earlier;
  // What the text field is being used for: "search", "count", or null when it is hidden.
  typing = null;
  typed = "";
  // Whether classes are being found by name. It lasts until the person leaves the search.
  isSearching = false;

  // `ticked` holds the ticks from before a reload, if there was one.
  constructor(mode, { groups, earlier, present }, ticked, onAnswer) {
    this.#mode = mode;
    this.#groups = groups;
    this.#onAnswer = onAnswer;
    this.#earlier = earlier.flatMap((answer) => answer.labels);
    const known = earlier.length ? this.#earlier : present;
    this.#labels = new Set(this.isMultiSelect ? (ticked ?? known) : []);
  }

  // LPA-II and LPA-III depend on a random order, which a search would bypass.
  get canSearch() {
    return !["lpa-2", "lpa-3"].includes(this.#mode) && this.typing !== "count";
  }

  get isMultiSelect() {
    return ["ipa", "review"].includes(this.#mode);
  }

  get isAtTop() {
    return !this.typing && !this.#open;
  }

  // Tells one list of options from another, so that each can start at its top.
  get list() {
    return this.isAtTop ? "" : JSON.stringify([this.typing, this.typed, this.#open?.name]);
  }

  get labels() {
    return [...this.#labels];
  }

  get classes() {
    return this.#groups.flatMap((group) => group.classes);
  }

  // The super-class whose classes are shown, or null while the super-classes are.
  get #group() {
    return this.#groups.length === 1 ? this.#groups[0] : this.#open;
  }

  get question() {
    if (this.typing === "count") return "How many classes are in the image?";
    const [aboutSuperClasses, aboutClasses] = QUESTIONS[this.#mode];
    return this.#group || this.typing ? aboutClasses : aboutSuperClasses;
  }

  get hint() {
    if (this.typing === "count") return `Include ${this.labels[0]}. Two of a kind count once.`;
    const ticked = this.#labels.size ? `Ticked: ${this.labels.join(", ")}.` : "";
    const where = this.#open && !this.typing ? `In ${this.#open.name}.` : "";
    const how = this.question === FIRST ? "Go down the list: its order is random." : "";
    return [where, how, ticked].filter(Boolean).join(" ");
  }

  get options() {
    if (this.typing === "count") {
      const length = Math.min(COUNTS_SHOWN, this.classes.length);
      return Array.from({ length }, (_, at) => ({
        name: String(at + 1),
        choose: () => this.#answerCount(at + 1),
      }));
    }
    const names = this.typing ? this.#searchResults() : this.#group?.classes;
    if (names) {
      return names.map((name) => ({
        name,
        ticked: this.isMultiSelect ? this.#labels.has(name) : undefined,
        marked: this.#isMarked(name),
        choose: () => this.chooseClass(name),
      }));
    }
    return this.#groups.map((group) => ({
      name: group.name,
      detail: group.classes.join(", ") === group.name ? "" : group.classes.join(", "),
      marked: group.classes.some((name) => this.#isMarked(name)),
      choose: () => (this.#open = group),
    }));
  }

  search(typed = "") {
    if (!this.canSearch) return;
    this.isSearching = true;
    this.#setTyping("search", typed);
  }

  back() {
    if (this.typing === "count") this.#labels.clear();
    else this.isSearching = false;
    if (!this.typing) this.#open = null;
    this.#setTyping(this.isSearching ? "search" : null);
  }

  tick(names) {
    for (const name of names) this.#labels.add(name);
  }

  // Answers with the suggested classes, the likeliest of which comes first.
  accept(suggested) {
    if (this.isMultiSelect) {
      this.tick(suggested);
      this.finish();
    } else if (this.typing !== "count") {
      this.#onAnswer({ labels: suggested.slice(0, 1), count: suggested.length });
    }
  }

  chooseClass(name) {
    if (this.isMultiSelect) {
      if (!this.#labels.delete(name)) this.#labels.add(name);
    } else if (this.#mode === "count") {
      this.#labels = new Set([name]);
      this.typing = "count";
    } else {
      this.#onAnswer({ labels: [name] });
    }
    this.typed = "";
  }

  // Submits the ticked classes or the typed count. Returns an error message, or "" on success.
  finish() {
    if (this.typing === "count") {
      const count = Number(this.typed);
      const most = this.classes.length;
      if (!Number.isInteger(count) || count < 1 || count > most) {
        return `Type a number from 1 to ${most}.`;
      }
      this.#answerCount(count);
    } else if (this.#labels.size) {
      this.#onAnswer({ labels: this.labels });
    } else {
      const keys = this.typing ? "Esc and N" : "N";
      return `Nothing is ticked. If the image shows none of the classes, press ${keys}.`;
    }
    return "";
  }

  #answerCount(count) {
    this.typed = "";
    this.#onAnswer({ labels: this.labels, count });
  }

  #isMarked(name) {
    return this.isMultiSelect ? this.#labels.has(name) : this.#earlier.includes(name);
  }

  #setTyping(purpose, typed = "") {
    this.typing = purpose;
    this.typed = typed;
  }

  // Returns the classes that match the search: exact matches first, then prefixes, then the rest.
  #searchResults() {
    const query = normalise(this.typed);
    const rank = (name) => {
      if (normalise(name) === query) return 0;
      return normalise(name).startsWith(query) ? 1 : 2;
    };
    const found = this.classes.filter((name) => normalise(name).includes(query));
    return found.sort((one, other) => rank(one) - rank(other));
  }
}
