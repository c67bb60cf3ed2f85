"""For coding agents and editors: the skill, the MCP server and the JSON Schemas."""
