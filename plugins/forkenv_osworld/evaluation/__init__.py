"""Judging as OSWorld does: getters fetch values, and metrics score them."""

from forkenv_osworld.evaluation.evaluator import evaluate

__all__ = ["evaluate"]  # Stored runs name their verifier by this path.
