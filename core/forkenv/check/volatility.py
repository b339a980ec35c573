"""Finding what is volatile in a task, by playing it several times and comparing."""

from __future__ import annotations

import collections
import glob
import logging
import time
from collections.abc import Iterable, Iterator, Sequence

import attrs

from forkenv.actions.common import Done
from forkenv.check import screen_rules, text_rules
from forkenv.check.lab import A_CLOCK_TICKS_S, frozen
from forkenv.contract.records import Snapshot
from forkenv.contract.values import Settling, Volatile
from forkenv.planning.plan import Plan
from forkenv.proof.comparison import HAVE_PATHS, NOTHING, Comparison, Difference, Keys, any_index
from forkenv.restore.replay import await_match
from forkenv.world.live import LiveWorld

_MOST_ROUNDS = 4
# A longer string in the state is a document, of which a path would hide too much.
_LONGEST_VALUE = 120
_log = logging.getLogger(__name__)


@attrs.frozen
class Found:
    rules: tuple[Volatile, ...]
    """The manifest's own, and the new ones."""
    uncovered: dict[str, str]
    """What still differed in the last round."""
    compared: tuple[str, ...]
    """What is left for a proof to compare."""


def find_volatile(plan: Plan, seed: int, plays: int) -> Found:
    """Each round plays with the rules so far, since a text rule may also cover some pixels."""
    rules = plan.manifest.environment.volatile
    for round_number in range(1, _MOST_ROUNDS + 1):
        _log.info("round %d: playing %d times with %d rules", round_number, plays, len(rules))
        comparisons, can_locate = _compare_plays(_with_rules(plan, rules), seed, plays)
        new = _rules_for_values([one for c in comparisons for one in c.values])
        if not (can_locate and any(rule.text for rule in new)):
            new += _rules_for_screens(comparisons)
        if not set(new) - set(rules) or round_number == _MOST_ROUNDS:
            break
        rules = _tidied([*rules, *new], keep=plan.manifest.environment.volatile)
    uncovered = {path: what for one in comparisons for path, what in one.fields.items()}
    compared = dict.fromkeys(name for one in comparisons for name in one.compared)
    return Found(rules, uncovered, tuple(compared))


def _with_rules(plan: Plan, rules: tuple[Volatile, ...]) -> Plan:
    environment = attrs.evolve(plan.manifest.environment, volatile=rules)
    return attrs.evolve(plan, manifest=attrs.evolve(plan.manifest, environment=environment))


def _compare_plays(plan: Plan, seed: int, plays: int) -> tuple[list[Comparison], bool]:
    """Every step of each later play against the first; and whether the driver can locate text."""
    first: list[Snapshot] = []
    comparisons = []
    for play in range(plays):
        started, world = time.monotonic(), LiveWorld(plan)
        try:
            for step, settling in enumerate(_walk(world, seed)):
                if play == 0:
                    first.append(frozen(world.snapshot(settling)))
                elif step < len(first):
                    comparisons.append(
                        await_match(world, first[step], settling, A_CLOCK_TICKS_S)[1]
                    )
        finally:
            world.close()
        if play == 0:
            time.sleep(max(0, started + A_CLOCK_TICKS_S - time.monotonic()))
    return comparisons, world.has("locate")


def _walk(world: LiveWorld, seed: int) -> Iterator[Settling]:
    world.instruct(world.reset(seed))
    yield world.wait_for_rest()
    for step, actions in enumerate(world.task.actions[: world.task.max_steps], 1):
        has_ended = any(result.terminated for result in world.play(actions, step))
        yield world.wait_for_rest()
        if has_ended or any(isinstance(a.value, Done) for a in world.plan.actions.parse(actions)):
            return


def _rules_for_values(differences: Sequence[Difference]) -> list[Volatile]:
    """Text rules for texts and documents, and paths for whatever those leave."""
    rules: list[Volatile] = []
    for difference in filter(_is_in_a_text, differences):
        if _remains(difference, rules):
            patterns = dict.fromkeys(text_rules.patterns_for(difference.saved, difference.found))
            candidates = [Volatile(text=pattern) for pattern in patterns]
            needed = _needed(difference, rules, candidates)
            # A rule that mends only a part is worth having where no path can mend the rest.
            if not _remains(difference, rules + needed) or difference.keys[0] not in HAVE_PATHS:
                rules += needed
    left = [one for one in differences if one.keys[0] in HAVE_PATHS and _remains(one, rules)]
    return rules + [Volatile(state=path) for path in _paths(left)]


def _is_in_a_text(difference: Difference) -> bool:
    if not (isinstance(difference.saved, str) and isinstance(difference.found, str)):
        return False
    is_document = len(difference.saved) > _LONGEST_VALUE or "\n" in difference.saved
    return is_document or difference.keys[0] not in HAVE_PATHS or len(difference.keys) == 1


def _remains(difference: Difference, rules: Sequence[Volatile]) -> bool:
    was, now = (Snapshot({"text": side}, None) for side in (difference.saved, difference.found))
    return not isinstance(difference.saved, str) or Comparison.of(was, now, rules).differs


def _needed(
    difference: Difference, rules: list[Volatile], candidates: list[Volatile]
) -> list[Volatile]:
    """Without those that the others make needless, and those that would match everywhere."""
    needed = [rule for rule in candidates if rule.text != ".*?"]
    for rule in reversed(candidates):
        others = [other for other in needed if other != rule]
        if not _remains(difference, rules + others):
            needed = others
    return needed


def _paths(differences: Iterable[Difference]) -> list[str]:
    alike: dict[Keys, set[Keys]] = collections.defaultdict(set)
    for difference in differences:
        keys = tuple(
            key if isinstance(key, int) else _as_pattern(key) for key in difference.keys[1:]
        )
        if difference.saved is NOTHING or difference.found is NOTHING:
            keys = (*keys[:-1], "*")  # The key itself is what differs, as a session's id does.
        if keys:
            alike[any_index(keys)].add(keys)
    narrowest = (general if len(exact) > 1 else exact.pop() for general, exact in alike.items())
    return [".".join(map(str, keys)) for keys in narrowest]


def _as_pattern(key: object) -> str:
    return glob.escape(str(key)).replace(".", "?")  # A dot would end the part.


def _rules_for_screens(comparisons: Iterable[Comparison]) -> list[Volatile]:
    return [
        Volatile(screen=screen_rules.around_its_word(region, difference.saved))
        for comparison in comparisons
        for difference in comparison.screens.values()
        for region in difference.regions
    ]


def _tidied(rules: Sequence[Volatile], keep: Sequence[Volatile]) -> tuple[Volatile, ...]:
    """The user's own rules stay as they are, and first."""
    new = [rule for rule in dict.fromkeys(rules) if rule not in keep]
    regions = screen_rules.joined(rule.screen for rule in new if rule.screen)
    others = [rule for rule in new if not rule.screen]
    return *keep, *others, *(Volatile(screen=region) for region in regions)
