// Numbers, times and notifications in words. Times are UTC, like those in the gateway's own reasons.

const UNITS = [["d", 86_400_000], ["h", 3_600_000], ["m", 60_000], ["s", 1000]];

export const count = (number) => number.toLocaleString("en");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const moment = (time) => `${time.slice(0, 10)} ${time.slice(11, 19)}`;
export const numberOf = (id) => Number(id.split("-").pop());
/** The cursor of a page that starts with this ID. */
export const cursorAt = (id) => id.replace(/\d+$/, numberOf(id) + 1);
export const isWaiting = ({ state }) => state === "pending" || state === "scheduled";

/** False for a push whose sender composed its bytes, which the JSON API cannot repeat. */
export const hasJsonContent = ({ alert, channel, invalidate, remove_alert }) =>
  Boolean(alert || invalidate || remove_alert || channel === "pull");

export function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log10(bytes || 1) / 3));
  return `${(bytes / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "kB", "MB", "GB"][power]}`;
}

/** Milliseconds in their largest unit, and the next if that is not zero. */
export function span(length) {
  const index = UNITS.findIndex(([, each]) => length >= each);
  if (index < 0 || index === UNITS.length - 1) return `${Math.floor(Math.max(0, length) / 1000)}s`;
  const [[large, many], [small, few]] = UNITS.slice(index), rest = Math.floor((length % many) / few);
  return `${Math.floor(length / many)}${large}${rest ? ` ${rest}${small}` : ""}`;
}

export function relative(time, now) {
  const ahead = Date.parse(time) - Date.parse(now);
  if (Math.abs(ahead) < 1000) return "now";
  return ahead > 0 ? `in ${span(ahead)}` : `${span(-ahead)} ago`;
}

export function titleOf({ alert, channel, invalidate, remove_alert }) {
  if (alert) return alert.title;
  if (remove_alert) return "(remove the alert)";
  if (channel === "pull") return "(load into the cache)";
  return invalidate ? "(invalidate the cache)" : "(the sender's own content)";
}
