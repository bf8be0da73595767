-- From format 1 to format 2.
--
-- A step changes tables, indexes and rows, so that they end as schema.sql has them. Views and triggers are made again
-- from schema.sql afterwards. A member of a JSON column that is renamed or dropped is moved here too, with json_set
-- and json_remove. `jobs`, `answers`, `members` and `ledger` can hold millions of rows: add a column, and rewrite none.

ALTER TABLE meta ADD COLUMN config_path BLOB;
ALTER TABLE targets ADD COLUMN token_hash INTEGER;
ALTER TABLE answers ADD COLUMN origin INTEGER DEFAULT 0;

-- Only the config knows the endpoints, so `adopt_origins` fills this.
CREATE TABLE origins (  -- The requests that answers came from, and what the present config makes of each.
    source         INTEGER NOT NULL,
    id             INTEGER NOT NULL,  -- the request's hash; 0 for all that was held in format 1
    endpoint_hash  INTEGER NOT NULL,  -- of the api's url and headers
    lookup_hash    INTEGER,
    download_hash  INTEGER,
    ended_ms       INTEGER,           -- since when the config has another request; undoing the edit clears it
    found_ttl_ms   INTEGER,           -- the longest that the config allows now
    missing_ttl_ms INTEGER,
    PRIMARY KEY (source, id)
) STRICT, WITHOUT ROWID;

ALTER TABLE jobs ADD COLUMN evidence TEXT;
ALTER TABLE passes ADD COLUMN evidence TEXT;
CREATE TABLE displaced (  -- Found answers that have turned missing, kept until the source is seen to find other keys.
    source     INTEGER NOT NULL,
    key        TEXT NOT NULL,
    fetched_ms INTEGER NOT NULL,
    expires_ms INTEGER NOT NULL,
    asked_ms   INTEGER NOT NULL,
    request    INTEGER NOT NULL,
    scope      TEXT,
    validator  TEXT,
    body       TEXT,
    origin     INTEGER,
    PRIMARY KEY (source, key)
) STRICT;

-- The evidence of format 1 was gathered under other rules. Only the canary, the run of missing keys and the sizes carry over.
UPDATE targets SET memory = json_set(json_remove(memory, '$.doubt', '$.missing_run'),
    '$.health', json_object('canary', memory ->> '$.doubt.known_good'),
    '$.absence', json_object('run', json_object('keys', coalesce(memory ->> '$.missing_run', 0)),
        'has_found', json(iif(EXISTS (SELECT 1 FROM answers WHERE source = targets.id AND status = 1), 'true', 'false'))))
WHERE level = 'source';
UPDATE targets SET memory = json_remove(memory, '$.throttled', '$.breaker.lone_key') WHERE level = 'api';
UPDATE targets SET memory = replace(memory, '"patience":', '"timeout_doublings":');
UPDATE targets SET memory = replace(memory, '"last_part":', '"last_retry_group":');

ALTER TABLE members ADD COLUMN is_scoped INTEGER NOT NULL DEFAULT 1;
CREATE INDEX members_by_key ON members (key) WHERE is_scoped;

ALTER TABLE scopes ADD COLUMN full_ms INTEGER NOT NULL DEFAULT 0;
CREATE INDEX scopes_by_full_pass ON scopes (source, full_ms);
CREATE TABLE followers (  -- Sources with a `from`, and how far each has read its parent's changes.
    source    INTEGER PRIMARY KEY,
    parent    INTEGER NOT NULL,
    hash      INTEGER NOT NULL,  -- of its `from` and its request; with another, it reads from the start
    seq       INTEGER NOT NULL,
    waited_ms INTEGER NOT NULL DEFAULT 0  -- someone waits for all its work until then
) STRICT;

CREATE TABLE links (  -- The scopes or keys of a child that each item of its parent gives.
    source  INTEGER NOT NULL,  -- the child
    parent  TEXT NOT NULL,     -- the item's key
    name    TEXT NOT NULL,     -- the child's scope or key
    version INTEGER,           -- a hash of what `changed` read
    changed INTEGER NOT NULL,  -- requests before this one were for an earlier version of the parent
    fields  TEXT,              -- JSON: those that this parent gives, without its ancestors'
    PRIMARY KEY (source, parent, name)
) STRICT, WITHOUT ROWID;
CREATE INDEX links_by_name ON links (source, name);

ALTER TABLE ledger ADD COLUMN method TEXT;
ALTER TABLE ledger ADD COLUMN endpoint TEXT;
ALTER TABLE ledger ADD COLUMN money REAL;
ALTER TABLE ledger ADD COLUMN is_forwarded INTEGER NOT NULL DEFAULT 0;

-- The hourly sums get a longer key, so their table is made again. Renaming it would rewrite views that users have added.
CREATE TEMP TABLE old_spend AS SELECT * FROM spend;
DROP TABLE spend;
CREATE TABLE spend (  -- Settled requests, summed by the hour. Never pruned.
    hour        TEXT NOT NULL,
    account     INTEGER NOT NULL,
    source      INTEGER NOT NULL,  -- 0 for a call
    kind        TEXT NOT NULL,
    caller      TEXT NOT NULL,     -- '' for none
    outcome     TEXT NOT NULL,
    requests    INTEGER NOT NULL,
    keys        INTEGER NOT NULL,
    cost        NUMERIC NOT NULL,
    bytes       INTEGER NOT NULL,
    duration_ms INTEGER NOT NULL,
    longest_ms  INTEGER NOT NULL,
    dearest     INTEGER NOT NULL,  -- the request that cost most
    dearest_cost NUMERIC NOT NULL,
    method      TEXT NOT NULL,     -- this and `endpoint` are '' in sums from format 1
    endpoint    TEXT NOT NULL,
    money       REAL,              -- of the requests that had a price; NULL if none had
    PRIMARY KEY (hour, account, source, kind, caller, outcome, method, endpoint)
) WITHOUT ROWID;
CREATE INDEX spend_by_day ON spend (substr(hour, 1, 10), account, source);
INSERT INTO spend SELECT *, '', '', NULL FROM old_spend;
DROP TABLE old_spend;

ALTER TABLE sources ADD COLUMN field_paths TEXT;
ALTER TABLE answers ADD COLUMN is_superseded INTEGER;
CREATE TABLE fields (  -- What a key is asked with, for as long as it has a job, an answer or a failure.
    source  INTEGER NOT NULL,
    key     TEXT NOT NULL,
    changed INTEGER NOT NULL,  -- requests before this one had other fields; 0 if these are its first
    json    TEXT NOT NULL,
    PRIMARY KEY (source, key)
) STRICT;

CREATE TABLE pages (  -- The pages of each scope's last pass that had an ETag, so that a 304 can stand for them.
    scope   INTEGER NOT NULL,
    address INTEGER NOT NULL,  -- a hash of what was asked for
    pass    INTEGER NOT NULL,  -- the last that it was part of
    page    TEXT NOT NULL,     -- JSON: the tag, the keys and the next position
    PRIMARY KEY (scope, address)
) STRICT;

ALTER TABLE given_up ADD COLUMN caller TEXT;
CREATE TABLE notices (  -- For each channel of `[notify]`, what it has been told and is still to be told.
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    channel      TEXT NOT NULL,
    name         TEXT NOT NULL,  -- as in findings
    finding      TEXT NOT NULL,  -- JSON, as `doctor` printed it when it was new
    last_success INTEGER,        -- for an outage: it is over once a later request has succeeded
    noted_ms     INTEGER NOT NULL,
    is_standing  INTEGER NOT NULL DEFAULT 0,  -- it tells of a finding that has not cleared since
    is_cleared   INTEGER NOT NULL DEFAULT 0,  -- it tells that the finding has cleared
    is_delivered INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE UNIQUE INDEX one_standing_notice ON notices (channel, name) WHERE is_standing;

CREATE TABLE partitions (  -- An account's separate quotas, one for each value of its api's `windows_by`.
    account      INTEGER NOT NULL,
    name         TEXT NOT NULL,  -- the value
    last_sent_ms INTEGER NOT NULL,
    memory       TEXT NOT NULL,  -- JSON, as in targets
    PRIMARY KEY (account, name)
) STRICT, WITHOUT ROWID;

-- Both get a longer primary key. What format 1 knew of an account goes on covering all its requests.
CREATE TEMP TABLE old_waits AS SELECT * FROM waits;
CREATE TEMP TABLE old_readings AS SELECT * FROM readings;
DROP TABLE waits;
DROP TABLE readings;

CREATE TABLE waits (  -- Holds. Stored, so that a restart keeps waiting.
    target    INTEGER NOT NULL,
    partition TEXT NOT NULL DEFAULT '',  -- empty if it holds all requests
    kind      TEXT NOT NULL,
    reason    TEXT NOT NULL CONSTRAINT hold_has_reason CHECK (reason <> ''),
    since_ms  INTEGER NOT NULL,
    until_ms  INTEGER,  -- NULL for a pause, which only `eke resume` ends
    PRIMARY KEY (target, partition, kind)
) STRICT, WITHOUT ROWID;

CREATE TABLE readings (  -- The windows of each account, and the budget of each source.
    target       INTEGER NOT NULL,
    name         TEXT NOT NULL,
    quota        NUMERIC,
    remaining    NUMERIC,
    used_percent NUMERIC,
    resets_ms    INTEGER,
    observed_ms  INTEGER NOT NULL,
    learnt       TEXT NOT NULL,  -- JSON: all that the worker knows; the other columns are for people
    partition    TEXT NOT NULL DEFAULT '',  -- empty if it counts all requests
    PRIMARY KEY (target, partition, name)
);

INSERT INTO waits (target, kind, reason, since_ms, until_ms) SELECT target, kind, reason, since_ms, until_ms FROM old_waits;
INSERT INTO readings SELECT *, '' FROM old_readings;
DROP TABLE old_waits;
DROP TABLE old_readings;

DROP TABLE calls;
