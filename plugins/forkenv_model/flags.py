"""The command-line shorthands for the model agent's options."""

from forkenv import AgentFlag

FLAGS = (
    AgentFlag("--model", "model", "PROVIDER:NAME", "the model to ask", chooses_agent=True),
    AgentFlag("--base-url", "base_url", "URL", "the model's server, if it is your own"),
)
