"""The only code that starts both sides: gateway and phones."""
