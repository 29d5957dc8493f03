"""Where the rules, the store, the clock and the bearers meet."""
