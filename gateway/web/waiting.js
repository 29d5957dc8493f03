// Waits, and the signals that cut them short.

/** A controller that also aborts when `signal` does. */
export function within(signal) {
  const controller = new AbortController();
  if (signal.aborted) controller.abort();
  signal.addEventListener("abort", () => controller.abort(), { signal: controller.signal });
  return controller;
}

/** Ends early, and without an error, when `signal` aborts. */
export function sleep(milliseconds, signal) {
  return new Promise((resolve) => {
    const wait = within(signal);
    if (wait.signal.aborted) return resolve();
    const timer = setTimeout(() => wait.abort(), Math.min(milliseconds, 2 ** 31 - 1)); // More overflows.
    wait.signal.onabort = () => resolve(clearTimeout(timer));
  });
}

/** The jitter keeps a restarted gateway's browsers from all returning at once. */
export const backoff = (failures) => Math.min(500 * 2 ** failures, 30_000) * (0.5 + Math.random() / 2);

/** Calls `action`, with the time, while someone is using the page, at most once a second. */
export function onActivity(signal, action) {
  let last = 0;
  const note = () => {
    if (Math.abs(Date.now() - last) < 1000) return;
    last = Date.now();
    action(last);
  };
  for (const use of ["pointerdown", "pointermove", "keydown", "wheel"]) {
    addEventListener(use, note, { signal, capture: true, passive: true });
  }
}
