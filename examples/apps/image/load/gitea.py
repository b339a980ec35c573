"""Fill Gitea through its own API, and then give the records their dates."""

from __future__ import annotations

import base64
import contextlib
import http.client
import json
import socket
import sqlite3
import subprocess
import time
import urllib.request
from typing import Any

from company import tracker
from company.people import DOMAIN, ME, STAFF, TODAY, Person, team
from company.tracker import ISSUES, ORGANISATION, REPOSITORIES

HOME = "/srv/gitea"
GITEA = ["gitea", "--work-path", HOME]
SOCKET = "/tmp/gitea.sock"
FOUNDED = "2025-01-13T10:00:00Z"


class UnixHandler(urllib.request.HTTPHandler):
    """Gitea listens on a socket file, so the build takes no port of the computer that runs it."""

    def http_open(self, request: urllib.request.Request) -> Any:
        return self.do_open(UnixConnection, request)


class UnixConnection(http.client.HTTPConnection):
    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(SOCKET)


def call(method: str, path: str, by: Person | None = None, /, **fields: Any) -> Any:
    headers = {"Content-Type": "application/json", "X-User": by.login if by else "keeper"}
    body = json.dumps(fields).encode()
    request = urllib.request.Request(f"http://gitea/api/v1/{path}", body, headers, method=method)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), UnixHandler)
    with opener.open(request) as response:
        return json.loads(response.read() or "null")


def commit(repo: str, by: Person, message: str, files: dict[str, str], **where: str) -> None:
    added = [
        {"operation": "create", "path": path, "content": base64.b64encode(text.encode()).decode()}
        for path, text in files.items()
    ]
    dates = {"author": FOUNDED, "committer": FOUNDED}
    path = f"repos/{ORGANISATION}/{repo}/contents"
    call("POST", path, by, message=message, files=added, dates=dates, **where)


def add_people() -> None:
    for expected, person in enumerate(STAFF, 2):
        account = {"username": person.login, "email": person.email, "full_name": person.name}
        made = call(
            "POST", "admin/users", password="practice-only", must_change_password=False, **account
        )
        assert made["id"] == expected
    call("POST", "orgs", username=ORGANISATION, full_name="Larkspur")
    for name, colour in tracker.LABELS.items():
        made = call("POST", f"orgs/{ORGANISATION}/labels", name=name, color=f"#{colour}")
        assert made["id"] == tracker.label_id(name)


def add_repository(repo: tracker.Repository) -> None:
    path = f"repos/{ORGANISATION}/{repo.name}"
    call("POST", f"orgs/{ORGANISATION}/repos", name=repo.name, description=repo.about)
    for person in [*team(repo.team), *team("Support"), *([ME] if repo.writable else [])]:
        call("PUT", f"{path}/collaborators/{person.login}", permission="write")
    parts = "".join(f"- The {component}\n" for component in repo.components)
    files = {
        "README.md": f"# {repo.name}\n\n{repo.about}. Its parts are:\n\n{parts}",
        tracker.SETTINGS_FILE: tracker.settings_text(tracker.SETTINGS),
    }
    commit(repo.name, team(repo.team)[0], "Start the repository", files)
    for name in tracker.MILESTONES:
        made = call("POST", f"{path}/milestones", title=name)
        assert made["id"] == tracker.milestone_id(repo.name, name)


def add_issue(issue: tracker.Issue) -> None:
    path = f"repos/{ORGANISATION}/{issue.repo}/issues"
    made = call(
        "POST",
        path,
        issue.author,
        title=issue.title,
        body=issue.body,
        labels=[tracker.label_id(name) for name in issue.labels],
        assignees=[issue.assignee.login] if issue.assignee else [],
        milestone=tracker.milestone_id(issue.repo, issue.milestone) if issue.milestone else 0,
    )
    assert (made["id"], made["number"]) == (issue.id, issue.number)
    for comment in issue.comments:
        call("POST", f"{path}/{issue.number}/comments", comment.author, body=comment.text)
    if not issue.is_open:
        call("PATCH", f"{path}/{issue.number}", issue.assignee or issue.author, state="closed")


def add_pull_request(pull: tracker.PullRequest) -> None:
    files = {pull.path: pull.text}
    commit(pull.repo, pull.author, pull.title, files, branch="main", new_branch=pull.branch)
    path = f"repos/{ORGANISATION}/{pull.repo}/pulls"
    made = call("POST", path, pull.author, title=pull.title, head=pull.branch, base="main")
    assert made["number"] == pull.number


def backdate(database: sqlite3.Connection) -> None:
    """The API dates everything now."""
    last_week = int(TODAY.timestamp()) - 6 * 86400
    for table in ("issue", "comment", "repository", "milestone", "user"):
        database.execute(f"UPDATE {table} SET created_unix = ?1, updated_unix = ?1", [last_week])
    for issue in ISSUES:
        opened = int(issue.opened.timestamp())
        closed = 0 if issue.is_open else opened + 7 * 86400
        database.execute(
            "UPDATE issue SET created_unix = ?1, updated_unix = max(?1, ?2), closed_unix = ?2"
            " WHERE id = ?3",
            [opened, closed, issue.id],
        )
        written = {comment.text: int(comment.written.timestamp()) for comment in issue.comments}
        rows = database.execute(
            "SELECT id, type, content FROM comment WHERE issue_id = ?", [issue.id]
        )
        for row, kind, text in rows.fetchall():
            when = closed if kind == 2 else written.get(text, opened)  # 2 is "closed this issue".
            database.execute(
                "UPDATE comment SET created_unix = ?1, updated_unix = ?1 WHERE id = ?2", [when, row]
            )
    for table in ("action", "notification", "issue_content_history"):
        database.execute(f"DELETE FROM {table}")


def main() -> None:
    subprocess.run([*GITEA, "migrate"], check=True)
    keeper = ["--username", "keeper", "--email", f"keeper@{DOMAIN}", "--random-password"]
    create = ["admin", "user", "create", "--admin", "--must-change-password=false", *keeper]
    subprocess.run([*GITEA, *create], check=True, stdout=subprocess.DEVNULL)
    with subprocess.Popen([*GITEA, "web"]) as server:
        try:
            with socket.socket(socket.AF_UNIX) as probe:
                while probe.connect_ex(SOCKET):
                    assert server.poll() is None, "Gitea did not start"
                    time.sleep(0.1)
            add_people()
            for repo in REPOSITORIES:
                add_repository(repo)
            for issue in ISSUES:
                add_issue(issue)
            for pull in tracker.PULL_REQUESTS:
                add_pull_request(pull)
            subprocess.run([*GITEA, "manager", "flush-queues"], check=True)
        finally:
            server.terminate()
    with contextlib.closing(sqlite3.connect(f"{HOME}/gitea.db")) as database, database:
        backdate(database)


if __name__ == "__main__":
    main()
