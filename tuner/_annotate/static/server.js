// Requests to the server. Network errors and 5xx responses are retried until the request succeeds.

const RETRY_MILLISECONDS = 1000;
const TIMEOUT_MILLISECONDS = 20000;

// A 4xx response. Sending the request again would not help.
export class RejectedError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

const asPost = (content) => ({
  method: "POST",
  headers: { "Content-Type": "application/json" },
  body: JSON.stringify(content),
});

// Sends a POST that outlasts the page, and whose failure does no harm.
export function postOnce(address, content) {
  fetch(`api/${address}`, { ...asPost(content), keepalive: true }).catch(() => {});
}

// Sends a POST, or a GET if `content` is null. `onRetry` gets a message before each retry.
export async function request(address, content, onRetry) {
  const post = content && asPost(content);
  for (;;) {
    try {
      const signal = AbortSignal.timeout(TIMEOUT_MILLISECONDS);
      const response = await fetch(`api/${address}`, { ...post, signal });
      if (response.ok) return await response.json();
      if (response.status < 500) throw new RejectedError(await response.text(), response.status);
      onRetry(await response.text());
    } catch (error) {
      if (error instanceof RejectedError) throw error;
      onRetry("The server does not answer.");
    }
    await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
  }
}

// Browsers offer crypto.randomUUID only on loopback and over HTTPS, so it is not used here.
export function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(12));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
