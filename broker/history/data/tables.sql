-- Private to Weir. docs/history.md gives the meaning of each column for each kind of record.
CREATE TABLE record (
  seq INTEGER PRIMARY KEY,
  kind INTEGER NOT NULL,
  clock INTEGER NOT NULL,
  time INTEGER NOT NULL,
  session INTEGER NOT NULL,
  link INTEGER NOT NULL,
  name TEXT NOT NULL,
  body TEXT NOT NULL,
  note TEXT NOT NULL,
  hash BLOB NOT NULL);
CREATE INDEX record_marker ON record (kind, name) WHERE kind <= 4;
-- Most outcomes come straight after their request, and need no entry to be found.
CREATE INDEX record_outcome ON record (link) WHERE kind >= 7 AND seq - link > 1;

CREATE TABLE token_key (bytes BLOB NOT NULL);
CREATE TABLE open_session (seq INTEGER PRIMARY KEY);
CREATE TABLE checkpoint (
  formula TEXT PRIMARY KEY,
  seq INTEGER NOT NULL,
  expires INTEGER NOT NULL,
  state BLOB NOT NULL,
  hash TEXT NOT NULL);
-- An id is a time on the history's clock by which the piece has expired.
CREATE TABLE piece (id INTEGER PRIMARY KEY, bytes BLOB NOT NULL);

CREATE VIEW sessions AS SELECT
  s.name AS id,
  strftime('%Y-%m-%dT%H:%M:%fZ', s.time / 1e6, 'unixepoch') AS time,
  strftime('%Y-%m-%dT%H:%M:%fZ', e.time / 1e6, 'unixepoch') AS ended,
  json_extract(s.body, '$.agent') AS agent,
  json_extract(s.body, '$.user') AS user,
  json_extract(s.body, '$.host') AS host,
  json_extract(s.body, '$.workspace') AS workspace,
  nullif(json_extract(s.body, '$.image'), '') AS image,
  json_extract(s.body, '$.isolation') AS isolation,
  nullif(json_extract(s.body, '$.accel'), '') AS accel,
  json_extract(s.body, '$.isolation_reason') AS isolation_reason,
  json_extract(s.body, '$.policy') AS policy,
  json_extract(e.body, '$.status') AS status,
  json_extract(e.body, '$.limit') AS ended_by,
  coalesce(json_extract(s.body, '$.observe'), 0) AS observe
FROM record s LEFT JOIN record e ON e.kind <= 4 AND e.kind = 4 AND e.name = s.name
WHERE s.kind <= 4 AND s.kind = 3;

CREATE VIEW reloads AS SELECT
  seq AS id,
  strftime('%Y-%m-%dT%H:%M:%fZ', time / 1e6, 'unixepoch') AS time,
  name AS session,
  json_extract(body, '$.policy') AS policy
FROM record WHERE kind <= 4 AND kind = 2 AND record.session > 0;

CREATE VIEW limit_hits AS SELECT
  h.seq AS id,
  strftime('%Y-%m-%dT%H:%M:%fZ', h.time / 1e6, 'unixepoch') AS time,
  s.name AS session,
  h.name AS name,
  json_extract(h.body, '$.most') AS most,
  nullif(h.link, 0) AS action,
  json_extract(h.body, '$.message') AS message,
  json_extract(h.body, '$.count') AS count,
  json_extract(h.body, '$.ends') AS ended_session
FROM record h JOIN record s ON s.seq = h.session WHERE h.kind <= 4 AND h.kind = -7;

CREATE VIEW actions AS SELECT
  r.seq AS id,
  strftime('%Y-%m-%dT%H:%M:%fZ', r.time / 1e6, 'unixepoch') AS time,
  strftime('%Y-%m-%dT%H:%M:%fZ', o.time / 1e6, 'unixepoch') AS ended,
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
  r.body AS input,
  nullif(o.body, '') AS output,
  CASE r.kind WHEN 5 THEN 'allow' WHEN 6 THEN 'deny' END AS verdict,
  CASE WHEN r.kind = 6 THEN 'refused' WHEN o.kind = 7 THEN 'done' WHEN o.kind = 8 THEN 'failed'
    WHEN o.kind = 9 THEN 'unknown' WHEN r.kind < 0 THEN 'held' ELSE 'running' END AS state,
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
  LEFT JOIN record o ON +o.kind >= 7 AND +o.link = r.seq AND o.seq = coalesce(
    (SELECT seq FROM record WHERE kind >= 7 AND seq - link > 1 AND link = r.seq), r.seq + 1)
WHERE +r.kind IN (5, 6) OR +r.kind = -1 AND NOT EXISTS (
  SELECT 1 FROM record WHERE kind <= 4 AND kind = -2 AND name = r.seq || '');

CREATE VIEW approvals AS SELECT
  p.seq AS id,
  strftime('%Y-%m-%dT%H:%M:%fZ', p.time / 1e6, 'unixepoch') AS time,
  json_extract(p.body, '$.rules') AS rules,
  json_extract(a.body, '$.answer') AS answer,
  strftime('%Y-%m-%dT%H:%M:%fZ', a.time / 1e6, 'unixepoch') AS answered,
  json_extract(a.body, '$.user') AS user,
  json_extract(a.body, '$.by') AS "by",
  json_extract(a.body, '$.via') AS via,
  json_extract(a.body, '$.reason') AS reason,
  json_extract(a.body, '$.seconds') AS seconds,
  json_extract(a.body, '$.scope') AS scope,
  strftime('%Y-%m-%dT%H:%M:%fZ', c.time / 1e6, 'unixepoch') AS revoked,
  coalesce(json_extract(c.body, '$.by'), json_extract(c.body, '$.user')) AS revoked_by
FROM record p LEFT JOIN record a ON a.kind <= 4 AND a.kind = -4 AND a.name = p.seq || ''
  LEFT JOIN record c ON c.kind <= 4 AND c.kind = -6 AND c.name = a.name AND c.session = 0
WHERE p.kind <= 4 AND p.kind = -3;
