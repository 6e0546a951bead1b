"""A proxy that guards an MCP server over standard input and output."""
