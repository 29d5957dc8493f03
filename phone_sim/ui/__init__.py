"""The full-screen handset. `shell` and its cards decide what shows; `app` and its widgets draw it."""
