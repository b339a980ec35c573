"""Three drivers whose worlds are declared in TOML and live in memory."""
