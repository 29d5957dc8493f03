"""The origin of decks in the lab. The samples have the server, since they also run without the lab."""

from hdml_samples.server import Origin

__all__ = ["Origin"]
