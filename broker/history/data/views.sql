-- What auditors query; docs/reference/history.md documents each view whose name has no leading underscore.
-- An auditor's SQLite may be older than Weir's, so they use no recent syntax, such as `->>`.
-- Times are rounded as integers, since strftime's own rounding is off by up to 16 microseconds.

-- The sessions that were killed and not yet closed. Only a process can tell, so views.c fills it.
CREATE VIEW _killed (seq) AS SELECT 0 WHERE 0;

-- The records that `record_marker` finds by kind and name.
CREATE VIEW _marker AS SELECT *,
  strftime('%Y-%m-%dT%H:%M:%fZ', (time + 500) / 1000 / 1e3, 'unixepoch') AS at
FROM record WHERE kind <= 4;

CREATE VIEW sessions AS SELECT
  s.name AS id,
  s.at AS time,
  e.at AS ended,
  json_extract(s.body, '$.name') AS name,
  CASE WHEN json_extract(s.body, '$.runs') THEN (SELECT json_extract(body, '$.command') FROM record
    WHERE seq > s.seq AND seq < coalesce(e.seq, 1 << 62) AND session = s.seq AND +link = 0
    AND +name = 'shell:exec' LIMIT 1) END AS command,
  json_extract(s.body, '$.server') AS server,
  json_extract(s.body, '$.agent') AS agent,
  json_extract(s.body, '$.user') AS user,
  json_extract(s.body, '$.host') AS host,
  json_extract(s.body, '$.workspace') AS workspace,
  nullif(json_extract(s.body, '$.image'), '') AS image,
  json_extract(s.body, '$.isolation') AS isolation,
  nullif(json_extract(s.body, '$.accel'), '') AS accel,
  json_extract(s.body, '$.isolation_reason') AS isolation_reason,
  json_extract(s.body, '$.policy') AS policy,
  (SELECT body FROM _marker WHERE kind = -12 AND name = json_extract(s.body, '$.configuration'))
    AS configuration,
  json_extract(s.body, '$.version') AS version,
  coalesce(json_extract(e.body, '$.ending'),
    iif(s.seq IN _killed, 'killed', 'running')) AS ending,
  json_extract(e.body, '$.status') AS status,
  json_extract(e.body, '$.limit') AS ended_by,
  coalesce(json_extract(s.body, '$.observe'), 0) AS observe
FROM _marker s LEFT JOIN _marker e ON e.kind = 4 AND e.name = s.name WHERE s.kind = 3;

CREATE VIEW reloads AS SELECT seq AS id, at AS time, name AS session,
  json_extract(body, '$.policy') AS policy
FROM _marker m WHERE kind = 2 AND m.session > 0;

CREATE VIEW limit_hits AS SELECT seq AS id, at AS time,
  (SELECT name FROM record WHERE seq = h.session) AS session,
  name,
  json_extract(body, '$.most') AS most,
  nullif(link, 0) AS action,
  json_extract(body, '$.message') AS message,
  json_extract(body, '$.count') AS count,
  json_extract(body, '$.ends') AS ended_session
FROM _marker h WHERE kind = -7;

-- SQLite tests a term with a subquery last. So the kind has a term of its own, or a query's filters
-- would meet other records, whose notes and bodies need not be JSON.
-- A session's bounds let SQLite go straight to its actions.
-- Only an allowed request's first outcome counts, so one that is added cannot replace a sealed one.
CREATE VIEW actions AS SELECT
  r.seq AS id,
  strftime('%Y-%m-%dT%H:%M:%fZ', (r.time + 500) / 1000 / 1e3, 'unixepoch') AS time,
  strftime('%Y-%m-%dT%H:%M:%fZ', (o.time + 500) / 1000 / 1e3, 'unixepoch') AS ended,
  s.name AS session,
  coalesce(json_extract(r.note, '$.agent'), json_extract(s.body, '$.agent')) AS agent,
  nullif(r.link, 0) AS parent,
  r.name AS action,
  substr(CASE r.name WHEN 'shell:exec' THEN json_extract(r.body, '$.command')
  WHEN 'tool:call' THEN json_extract(r.body, '$.tool') || coalesce(' ' || coalesce(
    nullif(json_extract(r.body, '$.shell'), ''), nullif(json_extract(r.body, '$.file'), '')), '')
  WHEN 'mcp:call' THEN json_extract(r.body, '$.server') || ' ' || json_extract(r.body, '$.method')
    || coalesce(' ' || nullif(iif(json_extract(r.body, '$.method') = 'resources/read'
        AND json_type(r.body, '$.args.uri') = 'text',
      json_extract(r.body, '$.args.uri'), json_extract(r.body, '$.tool')), ''), '')
  WHEN 'fs:read' THEN 'read ' || json_extract(r.body, '$.path')
  WHEN 'fs:write' THEN 'write ' || json_extract(r.body, '$.path')
  WHEN 'fs:delete' THEN 'delete ' || json_extract(r.body, '$.path')
  ELSE (
    SELECT CASE r.name WHEN 'net:connect' THEN 'connect '
        ELSE ltrim(method || ' ') || scheme || '://' END
      || iif(instr(host, ':'), '[' || host || ']', host)
      || iif((scheme, port) IN (VALUES ('http', 80), ('https', 443)), '', ':' || port)
      || coalesce(path, '')
    FROM (SELECT json_extract(r.body, '$.method') AS method,
      json_extract(r.body, '$.scheme') AS scheme, json_extract(r.body, '$.host') AS host,
      json_extract(r.body, '$.port') AS port, json_extract(r.body, '$.path') AS path))
    END, 1, 500) AS summary,
  iif(r.name = 'shell:exec', json_patch(json_set('{"ancestor_effects":[],"ancestors":[],"args":[],'
    || '"caller":"","command":"","cwd":".","effect":"","flags":[],"name":"","operation":"",'
    || '"program":"","program_path":"","script":"","self_reported":false,"subcommand":""}',
    '$.name', json_extract(r.body, '$.program'),
    '$.program_path', '/usr/bin/' || json_extract(r.body, '$.program')), r.body), r.body) AS input,
  nullif(o.body, '') AS output,
  CASE WHEN r.kind = 5 THEN 'allow' WHEN r.kind = 6 OR r.session IN _killed THEN 'deny' END
    AS verdict,
  CASE WHEN r.kind = 6 THEN 'refused' WHEN o.kind = 7 THEN 'done' WHEN o.kind = 8 THEN 'failed'
    WHEN o.kind = 9 THEN 'unknown'
    WHEN r.session IN _killed THEN iif(r.kind < 0, 'refused', 'unknown')
    WHEN r.kind < 0 THEN 'held' ELSE 'running' END AS state,
  json_extract(r.note, '$.rules') AS rules,
  json_extract(coalesce(nullif(o.note, ''), r.note), '$.reason') AS reason,
  json_extract(r.note, '$.would_deny') AS would_deny,
  json_extract(coalesce((SELECT body FROM record INDEXED BY record_marker WHERE kind <= 4
    AND kind = 2 AND name = s.name AND seq < r.seq ORDER BY seq DESC LIMIT 1), s.body),
    '$.policy') AS policy,
  coalesce(json_extract(r.note, '$.secrets'), '[]') AS secrets,
  json_extract(r.note, '$.held') AS held_as,
  json_extract(r.note, '$.prompt') AS approval,
  json_extract(r.note, '$.approver') AS approver
FROM record r LEFT JOIN record s ON s.seq = r.session
    AND s.kind <= 4 AND s.kind = 3 AND r.seq BETWEEN s.seq AND coalesce(
      (SELECT max(seq) FROM record WHERE kind <= 4 AND kind = 4 AND name = s.name), 1 << 62)
  LEFT JOIN record o ON +o.kind >= 7 AND +o.link = r.seq AND o.seq = coalesce(
    (SELECT seq FROM record later WHERE kind >= 7 AND seq - link > 1 AND link = r.seq
      AND +r.kind = 5 AND NOT EXISTS (SELECT 1 FROM record WHERE seq = later.link + 1
        AND +kind >= 7 AND +link = later.link)), r.seq + 1)
WHERE +r.kind IN (5, 6, -1) AND (+r.kind > 0 OR NOT EXISTS (
  SELECT 1 FROM record WHERE kind <= 4 AND kind = -2 AND name = r.seq || ''));

CREATE VIEW approvals AS SELECT
  p.seq AS id,
  p.at AS time,
  r.session,
  r.agent,
  r.id AS action_id,
  r.action,
  r.summary,
  r.verdict,
  json_extract(p.body, '$.rules') AS rules,
  json_extract(a.body, '$.answer') AS answer,
  a.at AS answered,
  json_extract(a.body, '$.user') AS user,
  json_extract(a.body, '$.by') AS "by",
  json_extract(a.body, '$.via') AS via,
  json_extract(a.body, '$.reason') AS reason,
  json_extract(a.body, '$.seconds') AS seconds,
  json_extract(a.body, '$.scope') AS scope,
  c.at AS revoked,
  coalesce(json_extract(c.body, '$.by'), json_extract(c.body, '$.user')) AS revoked_by
FROM _marker p LEFT JOIN _marker a ON a.kind = -4 AND a.name = p.seq || ''
  LEFT JOIN _marker c ON c.kind = -6 AND c.name = a.name AND c.session = 0
  CROSS JOIN actions r ON r.id = 1 + coalesce(
    (SELECT seq FROM _marker WHERE kind = -2 AND name = (p.seq + 1) || ''), p.seq)
WHERE p.kind = -3;

CREATE VIEW _detailed AS SELECT *,
  round((julianday(ended) - julianday(time)) * 86400, 3) AS seconds,
  json_extract(input, '$.caller') AS caller,
  json_extract(output, '$.ok') AS ok
FROM actions;

-- Putting back the fields that a record leaves out of `input` would take most of a search's time.
CREATE VIEW commands AS SELECT d.*,
  json_extract(body, '$.command') AS command,
  json_extract(body, '$.program') AS program,
  coalesce(json_extract(body, '$.subcommand'), '') AS subcommand,
  coalesce(json_extract(body, '$.effect'), '') AS effect,
  coalesce(json_extract(body, '$.cwd'), '.') AS cwd,
  json_extract(output, '$.status') AS status
FROM _detailed d CROSS JOIN record ON seq = id WHERE action = 'shell:exec';

CREATE VIEW http_requests AS SELECT *,
  json_extract(input, '$.method') AS method,
  json_extract(input, '$.scheme') AS scheme,
  json_extract(input, '$.host') AS host,
  json_extract(input, '$.port') AS port,
  json_extract(input, '$.path') AS path,
  json_extract(input, '$.query') AS query,
  json_extract(input, '$.effect') AS effect,
  json_extract(input, '$.detected') AS detected,
  json_extract(output, '$.status') AS status,
  json_extract(output, '$.bytes_sent') AS bytes_sent,
  json_extract(output, '$.bytes_received') AS bytes_received
FROM _detailed WHERE action = 'http:request';

CREATE VIEW tunnels AS SELECT *,
  json_extract(input, '$.host') AS host,
  json_extract(input, '$.port') AS port,
  json_extract(output, '$.bytes_sent') AS bytes_sent,
  json_extract(output, '$.bytes_received') AS bytes_received
FROM _detailed WHERE action = 'net:connect';

CREATE VIEW mcp_calls AS SELECT *,
  json_extract(input, '$.server') AS server,
  json_extract(input, '$.method') AS method,
  json_extract(input, '$.tool') AS tool,
  json_extract(input, '$.args') AS args,
  json_extract(output, '$.result') AS result
FROM _detailed WHERE action = 'mcp:call';

CREATE VIEW tool_calls AS SELECT *,
  json_extract(input, '$.tool') AS tool,
  json_extract(input, '$.args') AS args,
  json_extract(input, '$.self_reported') AS self_reported,
  json_extract(output, '$.result') AS result
FROM _detailed WHERE action = 'tool:call';

CREATE VIEW file_actions AS SELECT *,
  json_extract(input, '$.path') AS path
FROM _detailed WHERE action LIKE 'fs:%';

CREATE VIEW refusals AS SELECT a.*,
  CASE WHEN approval AND json_extract(note, '$.waived') ISNULL THEN iif(approver NOTNULL
      AND (SELECT answer FROM approvals WHERE id = approval) = 'deny', 'person', 'no approval')
    WHEN json_extract(note, '$.fault') THEN 'fault'
    WHEN rules = '[]' THEN 'no permit' ELSE 'rule' END AS cause
FROM actions a CROSS JOIN record ON seq = id WHERE verdict = 'deny';

-- Each start and reload, with the name of its outline, and when the next one or the end came.
CREATE VIEW _loads AS SELECT seq, at AS time, name AS session,
  json_extract(body, '$.policy') || json_extract(body, '$.terms') AS outline,
  (SELECT at FROM _marker WHERE kind IN (2, 4) AND name = l.name AND seq > l.seq
    ORDER BY +seq LIMIT 1) AS ended
FROM _marker l WHERE kind IN (2, 3) AND (+kind = 3 OR l.session > 0);

CREATE VIEW _rules AS SELECT name AS outline,
  json_extract(value, '$.id') AS id,
  json_extract(value, '$.effect') AS effect,
  json_extract(value, '$.ask') AS ask,
  json_extract(value, '$.file') AS file,
  json_extract(value, '$.line') AS line,
  json_extract(value, '$.description') AS description
FROM _marker, json_each(body, '$.rules') WHERE kind = -11;

CREATE VIEW rules AS SELECT DISTINCT substr(outline, 1, 64) AS policy, id, effect, ask, file, line,
  description
FROM _rules;

-- Grouping makes SQLite read the rules once and index them, and not again for each hit.
CREATE VIEW rule_hits AS SELECT a.id, a.time, a.session, a.agent, a.action, a.summary, a.verdict,
  a.would_deny, a.policy, h.value AS rule, u.effect, u.file, u.line, u.description,
  k.key AS waived, a.approval, a.approver
FROM actions a CROSS JOIN record r ON r.seq = a.id
  CROSS JOIN json_each('["$.rules", "$.waived"]') k CROSS JOIN json_each(r.note, k.value) h
  LEFT JOIN (SELECT outline, id, min(effect) AS effect, file, line, description FROM _rules
    GROUP BY outline, id) u
  ON u.id = h.value AND u.outline = (SELECT outline FROM _loads
    WHERE session = a.session AND seq < a.id ORDER BY +seq DESC LIMIT 1);

CREATE VIEW policy_periods AS SELECT session, substr(outline, 1, 64) AS policy, time, ended
FROM _loads;

-- One text is stored once, so an outline says where in it each of its own files lies.
CREATE VIEW policies AS SELECT substr(outline, 1, 64) AS policy,
  f.key + 1 AS part,
  json_extract(f.value, '$.name') AS file,
  substr((SELECT group_concat(json_extract(value, '$.text'), '') FROM _marker, json_each(body)
      WHERE kind = 2 AND name = substr(outline, 1, 64)),
    json_extract(f.value, '$.start'), json_extract(f.value, '$.length')) AS text,
  (SELECT json_extract(body, '$.macros') FROM _marker WHERE kind = 2 AND name = substr(outline, 65))
    AS macros,
  since,
  until
FROM (SELECT outline, min(time) AS since, iif(count(ended) = count(), max(ended), NULL) AS until
    FROM _loads GROUP BY outline)
  JOIN _marker ON kind = -11 AND name = outline, json_each(body, '$.files') f;
