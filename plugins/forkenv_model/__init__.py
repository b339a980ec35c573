"""A model as the agent, the judge or the simulated user: any provider of pydantic-ai."""
