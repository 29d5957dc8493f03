"""Bytes to values and back, and protocol state machines. No I/O."""
