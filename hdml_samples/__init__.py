"""Sample HDML services."""
