"""The checks on an answer other than redaction."""
