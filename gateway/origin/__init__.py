"""Requests that the gateway makes: pulled content, browsing and callbacks."""
