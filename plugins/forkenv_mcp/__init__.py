"""An environment as an MCP server."""
