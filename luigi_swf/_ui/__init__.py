"""The dashboard: a loopback web server over the same client as the commands."""
