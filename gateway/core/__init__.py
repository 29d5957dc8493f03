"""The queue's rules. They are told the time, in milliseconds since 1970, and do no I/O."""
