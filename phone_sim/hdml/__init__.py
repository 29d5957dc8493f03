"""The HDML browser: parsing, navigation and layout. It does no I/O; its coroutines only await a loader."""
