"""A simulated phone: inbox, cache and HDML browser."""
