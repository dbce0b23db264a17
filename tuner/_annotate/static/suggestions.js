// Fetches the model's suggestions for the image on the screen and for the next one.

const fetches = new Map();

function start(key) {
  const controller = new AbortController();
  const labels = fetch(`api/suggestions/${key}`, { signal: controller.signal })
    .then((response) => response.json())
    .then((content) => content.labels)
    .catch(() => []);
  return { controller, labels };
}

// Resolves to the classes for `key`, or to none if the request fails.
export async function fetchSuggestion(key, nextKey) {
  // A browser has few connections to a server, and those that wait here would hold up the answers.
  for (const [old, { controller }] of fetches) {
    if (old === key || old === nextKey) continue;
    controller.abort();
    fetches.delete(old);
  }
  for (const wanted of [key, nextKey]) {
    if (wanted && !fetches.has(wanted)) fetches.set(wanted, start(wanted));
  }
  return fetches.get(key).labels;
}
