"""The `model` agent: any provider of pydantic-ai, on any driver."""
