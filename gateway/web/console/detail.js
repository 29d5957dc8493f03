// One notification: its facts, its sequence chart, and deleting it. Or one series, which has no chart.

import { Refusal, get, notificationPath, orRefusal, request } from "./api.js";
import * as bytes from "./bytes.js";
import { byId, fromTemplate } from "./dom.js";
import { element, clearError, onSubmit, toast, write } from "./forms.js";
import { setLink, currentRoute, link, linkWith } from "./route.js";
import { openSend } from "./send.js";
import { cursorAt, hasJsonContent, isWaiting, moment, relative, span, titleOf } from "./format.js";

let record = null, drawn = "", toDelete = null;

const isSeries = (each) => Boolean(each?.repeat);
const canDelete = (each) => Boolean(each) && (isWaiting(each) || each.state === "active");

/** An ID does not say whether it is a series'. */
async function chartOf(id, signal) {
  const chart = isSeries(record) ? null : await get(notificationPath(id), {}, signal).catch(orRefusal);
  if (chart && !(chart instanceof Refusal)) return chart;
  const page = await get("series", { all: true, limit: 1, cursor: cursorAt(id) }, signal).catch(orRefusal);
  const series = page.series?.find((each) => each.id === id);
  return series && { notification: series, device: "", rows: [], complete: true };
}

export function enter(route) {
  byId("detail").hidden = !route.id;
  if (route.id !== record?.id) {
    record = null;
    byId("detail").classList.add("loading");
    byId("detail-body").scrollTop = 0;
  }
  setLink(byId("close"), { id: "", message: "" });
}

/** Gives the record, if there is one to show. */
export async function draw(route, overview, signal) {
  if (!route.id) return null;
  const chart = await chartOf(route.id, signal);
  record = chart?.notification;
  byId("detail").classList.toggle("series", isSeries(record));
  byId("detail").classList.remove("loading");
  byId("detail-missing").hidden = Boolean(record);
  byId("detail-body").hidden = byId("detail-state").hidden = !record;
  byId("again").hidden = !record || isSeries(record) || !hasJsonContent(record);
  byId("delete").hidden = !canDelete(record);
  write(document, {
    "#detail-title": record ? titleOf(record) : route.id,
    "#delete": isSeries(record) ? "Stop" : "Delete",
    "#detail-missing": "There is no such notification. Finished ones are kept for a limited time.",
  });
  if (!record) return null;

  write(document, { "#detail-state": record.state, "#record": JSON.stringify(record, null, 2) });
  byId("detail-state").dataset.state = record.state;
  byId("partial").hidden = chart.complete;
  if (drawn !== (drawn = JSON.stringify(chart))) {
    drawFacts();
    drawChart(chart);
  }
  for (const each of byId("facts").querySelectorAll("time")) {
    write(each.parentElement, { time: relative(each.dateTime, overview.now) });
  }
  const messages = chart.rows.filter((row) => row.message);
  const fallback = messages.find((row) => row.source === "gateway");
  const chosen = messages.find((row) => String(row.message) === route.message) ?? fallback;
  for (const arrow of byId("steps").querySelectorAll("button")) {
    arrow.ariaPressed = String(Number(arrow.value) === chosen?.message);
  }
  await bytes.draw(chart, chosen, signal);
  return chart.notification;
}

function drawFacts() {
  const to = (fields, text) => text && element("a", { href: link({ view: "queue", ...fields }) }, text);
  const when = (time) => time && element("time", { dateTime: time, title: `${moment(time)} UTC` });
  const facts = {
    ID: record.id,
    Subscriber: to({ subscriber: record.subscriber }, record.subscriber),
    Service: to({ service: record.service }, record.service),
    Topic: record.topic,
    ...(isSeries(record) && {
      Filter: record.filter,
      Repeats: `${record.repeat}, in ${record.zone}`,
      Next: when(record.next_at),
      // For a topic that is a publication, which has no notifications yet.
      Occurrence: record.subscriber ? to({ id: record.next_id }, record.next_id) : record.next_id,
      Until: when(record.until),
      Reason: record.reason,
    }),
    Body: record.alert?.body,
    Callback: record.callback_url,
    Channel: record.channel,
    Urgency: record.alert?.urgency,
    Invalidates: Array.isArray(record.invalidate)
      ? record.invalidate.map(({ url, prefix }) => url ?? `all under ${prefix}`).join(", ")
      : record.invalidate,
    Withdraws: typeof record.remove_alert === "string" && record.remove_alert,
    Series: to({ id: record.series }, record.series),
    Read: when(record.read_at),
    Submitted: when(record.created_at),
    Enters: record.state === "scheduled" && when(record.send_at),
    Expires: isWaiting(record) && when(record.expires_at),
    Replaces: to({ id: record.replaces }, record.replaces),
    "Replaced by": to({ id: record.replaced_by }, record.replaced_by),
    URL: to({ url: record.url }, record.url),
  };
  const known = Object.entries(facts).filter(([, value]) => value);
  for (const [name, value] of known) if (value.href) value.dataset.focusKey = name;
  byId("facts").replaceChildren(
    ...known.map(([name, value]) =>
      element("div", {}, element("dt", {}, name), element("dd", { className: "user-text" }, value)),
    ),
  );
}

function drawChart({ rows, device }) {
  const names = { service: "Service", gateway: "Gateway", device };
  if (record.channel === "pull") names.service = "Service, origin";
  const lanes = { service: 0, origin: 0, gateway: 1, device: 2 };
  byId("parties").replaceChildren(...Object.values(names).map((name) => element("b", {}, name)));
  let before = null;
  const items = rows.map((row) => {
    const item = fromTemplate("step"), from = lanes[row.source], to = lanes[row.target];
    if (row.at && row.at !== before) {
      Object.assign(item.querySelector("time"), { textContent: since(record.created_at, row.at), title: row.at });
      before = row.at;
    }
    const shape = row.target ? `arrow ${to > from ? "right" : "left"} gap-${Math.min(from, to)}` : `note lane-${from}`;
    const route = row.target ? `${row.source} to ${row.target}: ` : "";
    const details = [row.detail, row.takes && `takes ${row.takes} s`].filter(Boolean);
    const mark = element(
      row.message ? "button" : "p",
      { className: `${shape} ${row.tone ?? ""}` },
      element("span", { className: "unseen" }, route),
      element("span", { className: "user-text text" }, row.text),
      element("small", { className: "user-text" }, details.join(", ")),
    );
    if (row.message) {
      mark.value = mark.dataset.focusKey = row.message;
      mark.onclick = () => {
        location.replace(linkWith({ message: row.message }));
        byId("bytes-title").scrollIntoView({ block: "center" }); // On a narrow screen it is below the chart.
      };
    }
    item.querySelector(".lanes").append(mark);
    return item;
  });
  byId("steps").replaceChildren(...items);
}

function since(start, time) {
  const length = Date.parse(time) - Date.parse(start);
  if (length <= 0) return time.slice(11, 19);
  return `+${length < 60_000 ? `${length / 1000}s` : span(length)}`;
}

export function close() {
  if (currentRoute().id) byId("close").click();
}

export function askToDelete() {
  if (!canDelete(record)) return;
  toDelete = record;
  const what = `${titleOf(record)}, for ${record.subscriber ?? record.topic ?? "everyone"}`;
  write(document, {
    "#confirm-heading": `${isSeries(record) ? "Stop the series" : "Delete"} ${record.id}?`,
    "#confirm-text": isSeries(record) ? `${what}. Its occurrences that still wait are deleted.` : what,
    "#confirm .danger": isSeries(record) ? "Stop" : "Delete",
  });
  clearError(byId("confirm"));
  byId("confirm").showModal();
}

byId("delete").onclick = askToDelete;
byId("again").onclick = () => record && openSend(record);
onSubmit(byId("confirm").firstElementChild, async () => {
  const { id } = toDelete;
  if (isSeries(toDelete)) await request("DELETE", `notifications/${id}`, { query: { all: true } });
  else await request("DELETE", notificationPath(id));
  byId("confirm").close();
  toast(`${isSeries(toDelete) ? "Stopped" : "Deleted"} ${id}`);
});
