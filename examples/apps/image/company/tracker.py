"""The repositories, issues and pull requests in Gitea. Each `id` is the one in its database."""

from __future__ import annotations

import itertools
import random
from dataclasses import dataclass
from datetime import datetime, timedelta

from .people import COLLEAGUES, Person, days_ago, team

ORGANISATION = "larkspur"
LABELS = {
    "bug": "d73a4a",
    "enhancement": "84b6eb",
    "documentation": "0075ca",
    "regression": "b60205",
    "needs-info": "d876e3",
    "urgent": "ff9f1c",
    "customer": "0e8a16",
}
MILESTONES = ("2.4", "2.5", "3.0")
SETTINGS_FILE = "defaults.ini"
SETTINGS = {"retry_limit": 3, "timeout_seconds": 30, "cache_minutes": 15, "upload_batch": 50}


@dataclass(frozen=True)
class Repository:
    name: str
    about: str
    team: str
    components: tuple[str, ...]
    writable: bool = True


@dataclass(frozen=True)
class Comment:
    author: Person
    text: str
    written: datetime


@dataclass(frozen=True)
class Issue:
    id: int
    repo: str
    number: int
    title: str
    component: str
    body: str
    author: Person
    opened: datetime
    is_open: bool
    labels: tuple[str, ...]
    assignee: Person | None
    milestone: str | None
    comments: tuple[Comment, ...]
    last_good_version: str | None


@dataclass(frozen=True)
class PullRequest:
    repo: str
    number: int
    title: str
    branch: str
    path: str
    text: str
    author: Person


def _repository(name: str, about: str, team: str, components: str) -> Repository:
    return Repository(name, about, team, tuple(components.split(", ")), team != "Operations")


REPOSITORIES = (
    _repository(
        "station-firmware",
        "What runs on the weather stations",
        "Firmware",
        "rain gauge, wind vane, barometer, solar charger, radio link, bootloader, data logger",
    ),
    _repository(
        "dashboard",
        "The customers' web dashboard",
        "Web",
        "station map, rainfall chart, alert editor, billing page, forecast panel, report builder",
    ),
    _repository(
        "mobile-app",
        "The app for phones and tablets",
        "Mobile",
        "pairing wizard, home widget, frost warning, history view, photo diary",
    ),
    _repository("infrastructure", "Servers and backups", "Operations", "backup job, build runner"),
)

_FAULTS = (
    "stops responding after a power cut",
    "reports stale values overnight",
    "ignores the time zone setting",
    "loses its settings on upgrade",
    "is slow with a year of data",
    "fails when the network drops",
    "mixes metric and imperial units",
    "floods the log with warnings",
)
_WISHES = ("Add a self-test to the {}", "Let owners reset the {}", "Export statistics from the {}")
_REMARKS = (
    "I can reproduce this on the bench unit.",
    "Two customers asked about this in the past week.",
    "Could you attach the log from the last time?",
    "We talked about this at the weekly meeting. It stays on the list.",
    "I have a branch for this, but it still needs tests.",
)


def label_id(name: str) -> int:
    return list(LABELS).index(name) + 1


def milestone_id(repo: str, name: str) -> int:
    before = [one.name for one in REPOSITORIES].index(repo)
    return before * len(MILESTONES) + MILESTONES.index(name) + 1


def user_id(person: Person) -> int:
    return COLLEAGUES.index(person) + 3  # After the administrator and the agent.


def settings_text(settings: dict[str, int]) -> str:
    return "[defaults]\n" + "".join(f"{key} = {value}\n" for key, value in settings.items())


def _topics(component: str, chance: random.Random) -> list[tuple[str, str, str, str]]:
    """Each has a component, a title, a label and a body."""
    topics = []
    for fault in _FAULTS:
        body = (
            f"The {component} {fault}. Seen {chance.randint(2, 9)} times so far, on version"
            f" 2.3.{chance.randint(0, 6)}.\n\nA restart helps for a while."
        )
        topics.append((component, f"{component.capitalize()} {fault}", "bug", body))
    for wish in _WISHES:
        body = f"Support does this by hand about {chance.randint(3, 20)} times a month."
        topics.append((component, wish.format(component), "enhancement", body))
    body = f"The manual does not say how to set up the {component}."
    return [*topics, (component, f"Document the {component}", "documentation", body)]


def _issues(repo: Repository, ids: itertools.count[int]) -> list[Issue]:
    chance = random.Random(repo.name)
    topics = [topic for component in repo.components for topic in _topics(component, chance)]
    chance.shuffle(topics)
    developers, issues = team(repo.team), []
    ages = sorted(chance.sample(range(20, 330), len(topics)), reverse=True)
    times = sorted(days_ago(age, chance) for age in ages)
    for number, (topic, opened) in enumerate(zip(topics, times, strict=True), 1):
        component, title, kind, body = topic
        remarks = chance.sample(_REMARKS, chance.choice([0, 0, 1, 2]))
        labels, last_good = [kind], None
        if kind == "bug" and chance.random() < 0.2:
            labels.append("regression")
            guess, last_good = (f"2.2.{patch}" for patch in chance.sample(range(1, 10), 2))
            remarks += [
                f"From memory, {guess} was the last version that worked.",
                f"I bisected it, and that memory is wrong. The last good version is {last_good}.",
            ]
        if chance.random() < 0.2:
            labels.append("customer")
        comments = tuple(
            Comment(chance.choice(developers), text, opened + timedelta(days, hours=1))
            for days, text in enumerate(remarks)
        )
        assignee = chance.choice([*developers, None, None, None])
        issues.append(
            Issue(
                id=next(ids),
                repo=repo.name,
                number=number,
                title=title,
                component=component,
                body=body,
                author=chance.choice(team("Support") + developers),
                opened=opened,
                is_open=chance.random() < 0.7,
                labels=tuple(labels),
                assignee=assignee,
                milestone=chance.choice(MILESTONES) if assignee else None,
                comments=comments,
                last_good_version=last_good,
            )
        )
    return issues


def _pull_requests(repo: Repository) -> list[PullRequest]:
    first = sum(issue.repo == repo.name for issue in ISSUES) + 1
    pulls = []
    for number, component in enumerate(repo.components[:2], first):
        slug = component.replace(" ", "-")
        text = f"# The {component}\n\nIf it misbehaves, restart it, and send the log to Support.\n"
        title, author = (
            f"Add troubleshooting notes for the {component}",
            team(repo.team)[number % 3],
        )
        pulls.append(
            PullRequest(repo.name, number, title, f"notes-{slug}", f"docs/{slug}.md", text, author)
        )
    return pulls


_ids = itertools.count(1)
ISSUES = [issue for repo in REPOSITORIES for issue in _issues(repo, _ids)]
PULL_REQUESTS = [pull for repo in REPOSITORIES if repo.writable for pull in _pull_requests(repo)]
