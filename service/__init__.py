"""The command line and the HTTP gateway."""
