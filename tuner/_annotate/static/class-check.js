// A review queue's question about one class. It stands in for `Questions`.

export class ClassCheck {
  typing = null;
  canSearch = false;
  isMultiSelect = false;
  isAtTop = true;
  labels = [];

  constructor({ question, score, present, absent }, onAnswer) {
    this.question = `Does this image show “${question}”?`;
    let label = "does not say";
    if (present.includes(question)) label = "says yes";
    else if (absent.includes(question)) label = "says no";
    const others = present.filter((name) => name !== question);
    this.hint = [
      `The dataset ${label}.`,
      score !== null && `The model's score is ${Math.round(100 * score)}%.`,
      others.length > 0 && `Other labels: ${others.join(", ")}.`,
    ]
      .filter(Boolean)
      .join(" ");
    this.options = [
      { key: "y", name: "Yes", choose: () => onAnswer({ labels: [question] }) },
      { key: "n", name: "No", choose: () => onAnswer({ labels: [] }) },
      { key: "d", name: "Don't know", choose: () => onAnswer({ labels: [], unsure: true }) },
    ];
  }

  search() {}

  back() {}
}
