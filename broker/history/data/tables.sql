-- Private to Weir. docs/reference/history.md gives the meaning of each column for each kind of record.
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
-- broker/audit/verify/reach.c checks each index of this table.
CREATE INDEX record_marker ON record (kind, name) WHERE kind <= 4;
-- Most outcomes come straight after their request, and need no entry to be found.
CREATE INDEX record_outcome ON record (link) WHERE kind >= 7 AND seq - link > 1;
-- Derived from the records: see index/index.h.
CREATE TABLE synopsis (id INTEGER PRIMARY KEY, bits BLOB NOT NULL);

-- One row, which is random and no secret.
CREATE TABLE identity (hex TEXT NOT NULL);
CREATE TABLE open_session (seq INTEGER PRIMARY KEY);
-- While a prune is unfinished: the last record that it has come to.
CREATE TABLE pruning (seq INTEGER NOT NULL, hash BLOB NOT NULL);
CREATE TABLE checkpoint (
  formula TEXT PRIMARY KEY,
  seq INTEGER NOT NULL,
  expires INTEGER NOT NULL,
  state BLOB NOT NULL,
  hash TEXT NOT NULL);
-- An id is a time on the history's clock by which the piece has expired.
CREATE TABLE piece (id INTEGER PRIMARY KEY, bytes BLOB NOT NULL);
