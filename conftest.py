"""pytest reads only this before its command line. The fixtures are in tests/e2e/conftest.py."""

pytest_plugins = ["isolations", "sessions"]
