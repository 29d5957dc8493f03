// Choosing one tab to lead. Both ways call `lead` with a signal that aborts when its term is over.

import { sleep, within } from "./waiting.js";

/** By Web Lock. `seize` takes it from a leader that has stopped answering, which then queues again. */
export function contend(name, signal, lead) {
  let current;
  const queue = (steal) => {
    current?.abort();
    if (signal.aborted) return;
    const term = (current = within(signal));
    const hold = () =>
      new Promise((release) => {
        if (term.signal.aborted) return release();
        term.signal.addEventListener("abort", release);
        lead(term.signal);
      });
    navigator.locks.request(name, steal ? { steal } : { signal: term.signal }, hold).catch((error) => {
      if (term.signal.aborted) return;
      if (error.name === "AbortError") queue(false);
      else elect(name, term.signal, lead); // Turning storage off denies locks too.
    });
  };
  queue(false);
  return { seize: () => queue(true) };
}

/** By roll call, since plain HTTP has no Web Locks: the oldest tab that answers leads. */
export async function elect(name, signal, lead) {
  const channel = new BroadcastChannel(`${name} roll call`), born = Date.now() + Math.random();
  let term, outranked;
  channel.onmessage = ({ data }) => {
    if (data > born) return channel.postMessage(born);
    outranked = true;
    term?.abort();
    term = null;
  };
  while (!signal.aborted) {
    outranked = false;
    channel.postMessage(born);
    await sleep(400, signal);
    if (!outranked && !term && !signal.aborted) lead((term = within(signal)).signal);
    await sleep(1000, signal);
  }
  channel.close();
}
