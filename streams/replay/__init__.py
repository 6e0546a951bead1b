"""Judges recordings, with no broker and no log."""
