// An inbox as a value: an array of alerts, newest first, one for each key.

const withAlert = (alerts, alert) => [alert, ...alerts.filter(({ key }) => key !== alert.key)];

export function withRead(alerts, ids) {
  const read = new Set(ids);
  return alerts.map((alert) => (!alert.read && read.has(alert.id) ? { ...alert, read: true } : alert));
}

/** One step of the stream. The catch-up waits in `missed` until `ready`, so a broken one changes nothing. */
export function withEvent(inbox, { event, id, data }) {
  const { alerts, missed } = inbox;
  switch (event) {
    case "alert":
      if (missed) return { ...inbox, missed: [...missed, data] };
      return { alerts: withAlert(alerts, data), cursor: id };
    case "ready": {
      const kept = missed.reduce(withAlert, data.reset ? [] : alerts).filter(({ id }) => id in data.alerts);
      const read = Object.keys(data.alerts).filter((id) => data.alerts[id]);
      return { alerts: withRead(kept, read), cursor: data.cursor };
    }
    case "read":
      return { ...inbox, alerts: withRead(alerts, data.ids) };
    case "removed":
      return { ...inbox, alerts: alerts.filter(({ id }) => !data.ids.includes(id)) };
    default:
      return inbox;
  }
}

export const unreadOf = (alerts) => alerts.filter(({ read }) => !read);

/** The badge. Its topics are sorted, so that equal badges are equal as JSON. */
export function count(alerts) {
  const unread = unreadOf(alerts), topics = new Map();
  for (const topic of unread.map(({ topic }) => topic).filter(Boolean).sort()) {
    topics.set(topic, (topics.get(topic) ?? 0) + 1);
  }
  return { total: unread.length, topics: Object.fromEntries(topics) };
}

/** Gives the alert a `link` that may be opened, and drops each other address that is not on the web. */
export function safe(alert) {
  const actions = (alert.actions ?? []).map(({ title, url }) => ({ title, url: webAddress(url) }));
  const [link, icon, image, badge] = [alert.url, alert.icon, alert.image, alert.badge].map(webAddress);
  return { ...alert, link, icon, image, badge, actions: actions.filter(({ url }) => url) };
}

function webAddress(text) {
  try {
    const { protocol, href } = new URL(text);
    return protocol === "http:" || protocol === "https:" ? href : null;
  } catch {
    return null;
  }
}
