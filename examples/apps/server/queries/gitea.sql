SELECT 'repository ' || owner_name || '/' || name, owner_name AS owner, name, description,
    is_private, is_archived, default_branch, topics, website
FROM repository;

SELECT 'issue ' || r.name || '#' || i."index", r.name AS repo, i.name AS title, i.content AS text,
    iif(i.is_closed, 'closed', 'open') AS state, i.is_locked, i.deadline_unix,
    coalesce((SELECT name FROM milestone WHERE id = i.milestone_id), '') AS milestone,
    (SELECT coalesce(group_concat(name, ', '), '') FROM (
        SELECT l.name FROM issue_label JOIN label l ON l.id = label_id
        WHERE issue_id = i.id ORDER BY l.name)) AS labels,
    (SELECT coalesce(group_concat(name, ', '), '') FROM (
        SELECT u.name FROM issue_assignees JOIN user u ON u.id = assignee_id
        WHERE issue_id = i.id ORDER BY u.name)) AS assignees,
    (SELECT has_merged FROM pull_request WHERE issue_id = i.id) AS merged
FROM issue i JOIN repository r ON r.id = i.repo_id;

-- The other types are the events of an issue's timeline.
SELECT 'comment ' || c.id, r.name || '#' || i."index" AS issue, c.content AS text
FROM comment c JOIN issue i ON i.id = c.issue_id JOIN repository r ON r.id = i.repo_id
WHERE c.type IN (0, 21, 22);

SELECT 'milestone ' || m.id, r.name AS repo, m.name, m.content AS text, m.is_closed,
    date(m.deadline_unix, 'unixepoch') AS due
FROM milestone m JOIN repository r ON r.id = m.repo_id;

SELECT 'label ' || id, name, color, description FROM label;

SELECT 'account ' || name, full_name, email, description, location, website FROM user;

SELECT 'collaborator ' || repo_id || '/' || user_id, mode FROM collaboration;

SELECT 'release ' || id, repo_id, tag_name, title FROM "release";

SELECT 'star ' || uid || '/' || repo_id FROM star;

SELECT 'reaction ' || id, type, issue_id FROM reaction;

SELECT 'project ' || id, title FROM project;

SELECT 'token ' || id, name FROM access_token;

SELECT 'key ' || id, name FROM public_key;

SELECT 'webhook ' || id, url FROM webhook
