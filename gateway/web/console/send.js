// The form that sends a notification, through the same request as any service.

import { Refusal, Unreachable, parseJson, request, token } from "./api.js";
import { byId } from "./dom.js";
import { clearError, onSubmit, toast, write } from "./forms.js";
import { currentRoute, link } from "./route.js";
import { randomId } from "./storage.js";

const COPIED = ["channel", "title", "body", "url", "urgency", "invalidate", "ttl", "service", "callback_url"];
const dialog = byId("send"), form = dialog.firstElementChild, fields = form.elements;

let alertExtras = {}; // What the form has no field for, of an alert that is sent again.
let otherExtras = {}; // Likewise, of the rest of its record.
let listed = false; // Its list of invalidations.
const unansweredKeys = new Map(); // The Idempotency-Key of each request that may have been carried out.

/** Opens a blank form, or a copy of a record. Only the subscriber and the service are kept from last time. */
export function openSend(like = { subscriber: currentRoute().subscriber }) {
  const [subscriber, service] = [like.subscriber || fields.subscriber.value || "alice", fields.service.value];
  const { title, urgency, body, data, ...extras } = like.alert ?? {};
  const values = { service, ...like, title, urgency, body };
  form.reset();
  alertExtras = extras;
  otherExtras = {};
  if (like.topic) otherExtras.topic = like.topic;
  listed = Array.isArray(like.invalidate) && like.invalidate;
  byId("as-listed").hidden = byId("as-listed").disabled = !listed;
  if (listed) values.invalidate = "listed";
  if (typeof like.remove_alert === "string") otherExtras.remove_alert = like.remove_alert;
  for (const name of COPIED) if (values[name]) fields[name].value = values[name];
  fields.subscriber.value = subscriber;
  fields.data.value = data == null ? "" : JSON.stringify(data);
  fields.remove_alert.checked = like.remove_alert === true;
  const extraNames = Object.keys({ ...extras, ...otherExtras }).join(", ");
  write(form, { "#also-sent": extraNames && `Also copied from the first alert: ${extraNames}.` });
  byId("send-more").open = Boolean(body || fields.data.value || like.callback_url);
  byId("as-service").hidden = Boolean(token.get()); // A token says which service it is.
  clearError(form);
  markRequired();
  dialog.showModal();
  fields.title.select();
}

function markRequired() {
  const { url, title, body, data, channel, invalidate, remove_alert } = fields;
  url.required = channel.value === "pull" || ["url", "prefix"].includes(invalidate.value) || remove_alert.checked;
  const hasPurpose = url.required || invalidate.value || otherExtras.remove_alert;
  title.required = !hasPurpose || Boolean(body.value || data.value);
}

function submission({ title, urgency, body, data, remove_alert, ...plain }) {
  const made = { ...otherExtras, ...Object.fromEntries(Object.entries(plain).filter(([, value]) => value)) };
  if (made.invalidate === "listed") made.invalidate = listed;
  if (remove_alert) made.remove_alert = true;
  if (!title) return made;
  made.alert = { ...alertExtras, title, urgency, body: fields.body.value || undefined }; // Its spaces are its own.
  try {
    if (data) made.alert.data = parseJson(data);
  } catch {
    throw new Refusal(400, `data: must be JSON, such as {"order": 7} or "text"`);
  }
  return made;
}

form.oninput = markRequired;
onSubmit(form, async ({ service, ...values }) => {
  const body = submission(values), same = JSON.stringify([service, body]);
  const idempotencyKey = unansweredKeys.get(same) ?? randomId();
  unansweredKeys.set(same, idempotencyKey);
  const options = { body, service: !token.get() && service, idempotencyKey };
  const { id } = await request("POST", "notifications", options).catch((error) => {
    if (error instanceof Unreachable) error.message = "No answer from the gateway. Send again: it will arrive only once.";
    throw error;
  });
  unansweredKeys.delete(same);
  dialog.close();
  toast(`Accepted as ${id}`);
  location.hash = link({ view: "queue", id });
});

byId("open-send").onclick = byId("first-send").onclick = () => openSend();
