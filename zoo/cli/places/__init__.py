"""The commands that say where behaviour happens."""
