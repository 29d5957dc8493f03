"""The ways to reach a device, each behind the interface in `device`."""
