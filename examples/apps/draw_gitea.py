"""The parameters of the tasks in Gitea."""

from __future__ import annotations

from random import Random
from typing import Any

from image.company import tracker
from image.company.people import Person, team
from image.company.wiki import OWNERS

WRITABLE = [repo for repo in tracker.REPOSITORIES if repo.writable]
ISSUES = [one for one in tracker.ISSUES if one.repo in [repo.name for repo in WRITABLE]]
OPEN = [issue for issue in ISSUES if issue.is_open]


def open_issue(random: Random) -> dict[str, Any]:
    return _issue(random.choice(OPEN))


def read_only_issue(random: Random) -> dict[str, Any]:
    return _issue(
        random.choice([one for one in tracker.ISSUES if one.is_open and one not in ISSUES])
    )


def regression(random: Random) -> dict[str, Any]:
    issue = random.choice([one for one in OPEN if one.last_good_version])
    guess = issue.comments[-2].text.split()[2]
    return _issue(issue) | {"last_good": issue.last_good_version, "guess": guess}


def untriaged_issue(random: Random) -> dict[str, Any]:
    issue = random.choice([one for one in OPEN if not one.assignee])
    owner, milestone = OWNERS[issue.component], random.choice(tracker.MILESTONES)
    label = random.choice(["urgent", "needs-info"])
    other = random.choice([one for one in team(owner.team) if one != owner])
    return _issue(issue) | {
        "component": issue.component,
        "owner": _person(owner),
        "other": _person(other),
        "milestone": {"name": milestone, "id": tracker.milestone_id(issue.repo, milestone)},
        "label": {"name": label, "id": tracker.label_id(label)},
        "labels_after": ", ".join(sorted([*issue.labels, label])),
    }


def workload(random: Random) -> dict[str, Any]:
    """Someone who has both open and closed bugs, and other open issues too."""
    found = []
    for repo in WRITABLE:
        for person in team(repo.team):
            own = [one for one in ISSUES if one.assignee == person]
            bugs = [one for one in own if "bug" in one.labels]
            count = sum(one.is_open for one in bugs)
            if 0 < count < len(bugs):
                counts = {"open_bugs": count, "all_bugs": len(bugs)}
                found.append({"repo": repo.name, "person": _person(person), **counts})
    return random.choice(found)


def hand_over(random: Random) -> dict[str, Any]:
    repo = random.choice(WRITABLE)
    leaver, heir = random.sample(team(repo.team), 2)
    issues = [issue for issue in OPEN if issue.assignee == leaver]
    return {
        "repo": repo.name,
        "leaver": _person(leaver),
        "heir": _person(heir),
        "changes": [_changed(issue, assignees=heir.login) for issue in issues],
    }


def release(random: Random) -> dict[str, Any]:
    repo, name = random.choice(WRITABLE).name, f"2.3.{random.randint(7, 19)}"
    label = random.choice(["regression", "customer"])
    due = f"2026-{random.randint(2, 6):02d}-{random.randint(1, 28):02d}"
    issues = [issue for issue in OPEN if issue.repo == repo and label in issue.labels]
    added = {"added": "milestone", "fields": {"repo": repo, "name": name, "due": due}}
    return {
        "repo": repo,
        "name": name,
        "due": due,
        "milestone_id": len(tracker.REPOSITORIES) * len(tracker.MILESTONES) + 1,
        "label": {"name": label, "id": tracker.label_id(label)},
        "last_issue_id": issues[-1].id,
        "changes": [added, *(_changed(issue, milestone=name) for issue in issues)],
    }


def pull_request(random: Random) -> dict[str, Any]:
    repo = random.choice(WRITABLE).name
    pull, other = random.sample([one for one in tracker.PULL_REQUESTS if one.repo == repo], 2)
    component = pull.title.rpartition(" the ")[2]
    about = {"repo": repo, "number": pull.number, "path": pull.path, "component": component}
    return about | {"other_number": other.number}


def setting(random: Random) -> dict[str, Any]:
    key, old = random.choice(list(tracker.SETTINGS.items()))
    new = old + random.randint(1, 9)
    text = tracker.settings_text(tracker.SETTINGS | {key: new})
    return {"repo": random.choice(WRITABLE).name, "key": key, "old": old, "new": new, "text": text}


def _issue(issue: tracker.Issue) -> dict[str, Any]:
    return {"repo": issue.repo, "number": issue.number, "title": issue.title}


def _person(person: Person) -> dict[str, Any]:
    return {"name": person.name, "login": person.login, "id": tracker.user_id(person)}


def _changed(issue: tracker.Issue, **fields: str) -> dict[str, Any]:
    return {"changed": f"issue {issue.repo}#{issue.number}", "fields": fields}
