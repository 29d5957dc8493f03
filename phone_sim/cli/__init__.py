"""The `phone-sim` command. Each subcommand imports what it needs, so the small ones start fast."""
