"""Sample HDML services that notify through the gateway. `python -m hdml_samples` serves them."""
