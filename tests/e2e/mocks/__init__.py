"""Servers that the tests start on loopback, in place of the world outside the sandbox."""
