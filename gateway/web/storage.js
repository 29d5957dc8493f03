// What a browser remembers. It is in IndexedDB because the worker shares it, and two tabs may race.

const inMemory = new Map(); // Where the user has turned storage off.
let database;

/** Gives the record, after merging in what `change` makes of it, atomically. A change to null deletes it. */
export async function record(key, change) {
  const changed = (old = {}) => {
    const fields = change?.(old);
    return fields === null ? null : { ...old, ...fields };
  };
  try {
    const transaction = (await (database ??= openDatabase())).transaction("records", "readwrite");
    const records = transaction.objectStore("records"), found = records.get(key);
    let value;
    found.onsuccess = () => {
      value = changed(found.result);
      if (value === null) records.delete(key);
      else if (change) records.put(value, key);
    };
    await new Promise((oncomplete, onabort) => Object.assign(transaction, { oncomplete, onabort }));
    return value;
  } catch {
    database = null; // Clearing the site's data closes it.
    return inMemory.set(key, changed(inMemory.get(key) ?? {})).get(key);
  }
}

function openDatabase() {
  return new Promise((resolve, reject) => {
    const opening = indexedDB.open("wapgate");
    opening.onupgradeneeded = () => opening.result.createObjectStore("records");
    opening.onsuccess = () => resolve(opening.result);
    opening.onerror = reject;
  });
}

/** `crypto.randomUUID` is missing on plain HTTP. */
export const randomId = () =>
  Array.from(crypto.getRandomValues(new Uint32Array(4)), (n) => n.toString(36)).join("-");
