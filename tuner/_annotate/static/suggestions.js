// Asks the server for the model's suggestion until it is ready.

const POLL_MILLISECONDS = 200;

// Resolves to the classes, to null while they are being computed, or to none if the request fails.
const ask = (key) =>
  fetch(`api/suggestions/${key}`)
    .then((response) => response.json())
    .then((content) => content.labels)
    .catch(() => []);

// Resolves to the classes for `key`, and has the model go on to `nextKey`. It gives up, with null,
// once `isWanted` returns false.
export async function fetchSuggestion(key, nextKey, isWanted) {
  let labels = await ask(key);
  if (nextKey) ask(nextKey);
  while (!labels && isWanted()) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    labels = await ask(key);
  }
  return labels;
}
