// The list of notifications: its filters, its pages, and keeping it fresh.
//
// One request looks through a bounded stretch of the history. Where that does not fill the page, the rest
// is searched for in the background, and again only as often as its cost allows.

import { Refusal, get, orRefusal, token } from "./api.js";
import { arrange, byId, fromTemplate } from "./dom.js";
import { element, onFilter, refresh, write } from "./forms.js";
import * as detail from "./detail.js";
import { setLink, currentRoute, linkWith, showIn } from "./route.js";
import { count, cursorAt, numberOf, relative, titleOf } from "./format.js";

const PAGE = 50;
const SEARCH_PAUSE_FACTOR = 20;
const STATES = ["", "pending", "scheduled", "delivered", "sent", "replaced", "deleted", "expired", "undeliverable"];
const FILTERS = ["state", "subscriber", "service", "url"];

let listing = null, idPattern = /$^/;
let opened = null; // The row whose notification is open, and where on the screen it was.

class Listing {
  rows = [];
  searchedBackTo = null; // During the first search.
  #cancelled = new AbortController();
  #searchAt = 0;

  constructor(query) {
    this.query = query;
  }

  cancel() {
    this.#cancelled.abort();
  }

  async update(signal) {
    const { notifications, next } = await this.#page(this.query.cursor, PAGE, signal);
    const kept = next ? this.rows.filter(({ id }) => numberOf(id) < numberOf(next)) : [];
    this.rows = [...notifications, ...kept].slice(0, PAGE);
    const isShort = next && notifications.length < PAGE;
    if (isShort && performance.now() >= this.#searchAt) this.#search(next, notifications.length);
  }

  /** Takes a newer record than the last search found. */
  replace(record) {
    const matches = !this.query.state || this.query.state === record.state;
    this.rows = this.rows.flatMap((row) => (row.id !== record.id ? [row] : matches ? [record] : []));
  }

  #page(cursor, limit, signal) {
    return get("console/notifications", { ...this.query, cursor, limit }, signal);
  }

  async #search(from, already) {
    const began = performance.now(), isFirst = this.#searchAt === 0, found = [];
    this.#searchAt = Infinity;
    try {
      for (let cursor = from; cursor && already + found.length < PAGE; ) {
        if (isFirst) this.searchedBackTo = cursor;
        const page = await this.#page(cursor, PAGE - already - found.length, this.#cancelled.signal);
        found.push(...page.notifications);
        cursor = page.next;
      }
      this.rows = [...this.rows.filter(({ id }) => numberOf(id) >= numberOf(from)), ...found].slice(0, PAGE);
    } catch {
      // The console's loop meets the same problem, and reports it.
    }
    this.searchedBackTo = null;
    this.#searchAt = performance.now() + SEARCH_PAUSE_FACTOR * (performance.now() - began);
    if (isFirst) refresh();
  }
}

export function enter(route) {
  const query = Object.fromEntries([...FILTERS, "cursor"].map((name) => [name, route[name]]));
  if (JSON.stringify(query) !== JSON.stringify(listing?.query)) {
    listing?.cancel();
    listing = new Listing(query);
    showIn(byId("filters"), route);
    byId("rows").parentElement.scrollTop = 0;
    opened = null;
  }
  const choices = arrange(byId("states"), STATES, (index) => element("a", {}, STATES[index] || "all"));
  choices.forEach((choice, index) => {
    setLink(choice, { state: STATES[index], cursor: "", id: "", message: "" });
    choice.ariaCurrent = STATES[index] === (route.state ?? "") ? "true" : null;
  });
  const wasOpen = byId("queue").classList.contains("open");
  if (route.id && route.id !== opened?.id) {
    const row = rowOf(route.id);
    opened = { id: route.id, top: row?.checkVisibility() ? row.getBoundingClientRect().top : opened?.top };
  }
  byId("queue").classList.toggle("open", Boolean(route.id));
  detail.enter(route);
  if (wasOpen && !route.id) returnToRow();
  // On a narrow screen the notification takes the list's place.
  if (!wasOpen && route.id && !byId("listing").checkVisibility()) scrollTo(0, 0);
}

const rowOf = (id) => [...byId("rows").children].find(({ dataset }) => dataset.key === id)?.firstElementChild;

function returnToRow() {
  const row = rowOf(opened?.id), top = opened?.top;
  opened = null;
  if (!row) return;
  // Which of the two scrolls depends on the screen's size.
  for (const scroller of top === undefined ? [] : [byId("rows").parentElement, window]) {
    scroller.scrollBy(0, row.getBoundingClientRect().top - top);
  }
  row.focus();
}

export async function draw(route, overview, signal) {
  idPattern = new RegExp(`^${overview.database.slice(0, 4)}-\\d+$`);
  const [refusal, record] = await Promise.all([
    listing.update(signal).catch(orRefusal),
    detail.draw(route, overview, signal),
  ]);
  signal.throwIfAborted();
  if (record) listing.replace(record);
  const { rows, searchedBackTo } = listing;
  arrange(byId("rows"), rows.map(({ id }) => id), () => fromTemplate("row")).forEach((item, index) =>
    drawRow(item, rows[index], route, overview.now),
  );

  const isNew = !rows.length && !searchedBackTo && !Object.values(listing.query).some(Boolean);
  const note = route.cursor ? "Held: newer ones are not added" : "Live, newest first";
  write(document, {
    "#listing-note": searchedBackTo ? `Searching, ${count(numberOf(searchedBackTo))} to go…` : note,
    "#nothing": refusal instanceof Refusal ? refusal.message : emptiness(route),
  });
  byId("nothing").hidden = rows.length > 0 || isNew || Boolean(searchedBackTo);
  byId("welcome").hidden = !isNew;
  if (isNew) welcome();
  byId("hold").hidden = Boolean(route.cursor);
  byId("newest").hidden = !route.cursor;
  setLink(byId("hold"), rows.length && { cursor: cursorAt(rows[0].id) });
  setLink(byId("newest"), { cursor: "" });
  setLink(byId("older"), rows.length === PAGE && { cursor: rows.at(-1).id });
}

function drawRow(item, record, route, now) {
  write(item, {
    ".pill": record.state,
    ".who": record.subscriber,
    ".title": titleOf(record),
    ".url": record.url ?? "",
    ".reason": record.reason,
    ".source": `${record.channel} from ${record.service}`,
    time: relative(record.created_at, now),
  });
  item.querySelector(".pill").dataset.state = record.state;
  item.firstElementChild.ariaCurrent = record.id === route.id ? "true" : null;
  item.firstElementChild.tabIndex = route.id && record.id !== route.id ? -1 : 0; // So Tab leads on to the chart.
  setLink(item.firstElementChild, { id: record.id, message: "" });
}

function emptiness(route) {
  if (route.cursor) return "There are no older ones.";
  if (route.subscriber || route.service || route.url) {
    return "Nothing matches. A subscriber, service or URL must be given whole.";
  }
  return `Nothing is ${route.state}.`;
}

function welcome() {
  const gateway = new URL(".", location).href.slice(0, -1);
  const credentials = token.get() ? ` -H "Authorization: Bearer $TOKEN"` : "";
  const body = `{"subscriber": "alice", "alert": {"title": "Hello"}}`;
  write(document, {
    "#first-curl": `curl ${gateway}/v1/notifications${credentials} \\\n  -d '${body}'`,
    "#first-phone": `phone-sim --gateway ${gateway}${token.get() ? " --token ALICES_TOKEN" : ""} ui`,
  });
}

export function step(by) {
  const items = [...byId("rows").children], index = items.findIndex(({ dataset }) => dataset.key === currentRoute().id);
  const row = items[index < 0 ? 0 : index + by]?.firstElementChild;
  row?.focus();
  row?.click();
}

export const toggleHold = () => byId(currentRoute().cursor ? "newest" : "hold").click();

onFilter(byId("filters"), (values) => {
  if (idPattern.test(values.subscriber)) {
    showIn(byId("filters"), currentRoute());
    location.hash = linkWith({ id: values.subscriber, message: "" });
  } else if (Object.entries(values).some(([name, value]) => value !== (currentRoute()[name] ?? ""))) {
    location.hash = linkWith({ ...values, cursor: "", id: "", message: "" });
  }
});
