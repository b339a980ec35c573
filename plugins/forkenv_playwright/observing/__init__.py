"""Reading the pages: observations for the agent, and the state for verifiers and proofs."""
