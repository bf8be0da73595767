-- eke's database. The views are the public interface (docs/sql.md); the other tables are eke's own.
-- A change to a table or an index here needs the same change in the newest file of src/store/migrations.
--
-- Everything here must parse in SQLite 3.37, or that shell can read none of it. Columns named *_ms hold milliseconds
-- since 1970. To order events without trusting a clock, a column may hold the id that the ledger's next request got.

CREATE TABLE meta (  -- One row.
    config_hash INTEGER NOT NULL,  -- of the config that `targets` and `sources` were last brought in line with
    edits       INTEGER NOT NULL,  -- rises when a command changes what a running worker keeps in memory
    last_seq    INTEGER NOT NULL,  -- the highest seq at the last pruning, so that none is used twice
    sweep       TEXT,              -- JSON: how far pruning has come
    config_path BLOB               -- the file of that config
) STRICT;
INSERT INTO meta (config_hash, edits, last_seq, sweep) VALUES (0, 0, 0, NULL);

CREATE TABLE targets (  -- Apis, accounts and sources. A row outlives its config, since the ledger names it.
    id            INTEGER PRIMARY KEY,
    level         TEXT NOT NULL CONSTRAINT target_level CHECK (level IN ('api', 'account', 'source')),
    target        TEXT NOT NULL,  -- API, API/ACCOUNT or SOURCE, as `eke pause` takes it
    api           TEXT NOT NULL,
    name          TEXT NOT NULL,
    is_configured INTEGER NOT NULL,
    config_hash   INTEGER NOT NULL,
    last_sent_ms  INTEGER NOT NULL DEFAULT 0,
    memory        TEXT NOT NULL DEFAULT '{}',  -- JSON: what the worker has learnt, such as sizes and a slowed rate
    token_hash    INTEGER,        -- of where an account's token comes from, to know the account under a new name
    UNIQUE (level, target)
) STRICT;

CREATE TABLE sources (  -- What the trigger on `enqueue` needs to know of the config.
    id            INTEGER PRIMARY KEY,  -- as in targets
    name          TEXT NOT NULL UNIQUE,
    is_configured INTEGER NOT NULL,
    refreshes     INTEGER NOT NULL,
    is_pruned     INTEGER NOT NULL,
    lookup_hash   INTEGER,
    download_hash INTEGER,
    field_paths   TEXT                  -- JSON: a path for each field that its lookup names
) STRICT;

CREATE TABLE partitions (  -- An account's separate quotas, one for each value of its api's `windows_by`.
    account      INTEGER NOT NULL,
    name         TEXT NOT NULL,  -- the value
    last_sent_ms INTEGER NOT NULL,
    memory       TEXT NOT NULL,  -- JSON, as in targets
    PRIMARY KEY (account, name)
) STRICT, WITHOUT ROWID;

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

CREATE TABLE jobs (  -- The due-queue. A job stays here while it is in flight, so a crash loses none.
    source     INTEGER NOT NULL,
    key        TEXT NOT NULL,
    lane       INTEGER NOT NULL,  -- 0: first look, with no row in answers; 1: refresh
    weight     INTEGER NOT NULL,
    due_ms     INTEGER NOT NULL,
    asked_ms   INTEGER NOT NULL,  -- when it was last enqueued
    is_automatic INTEGER NOT NULL,  -- only `refresh` wants it
    forced     INTEGER NOT NULL,  -- only a request from this id on answers it; 0 if not forced
    waited_ms  INTEGER,           -- someone waits for it until then
    caller     TEXT,
    part       INTEGER,           -- set aside after a failure: 0 goes with any other 0, a higher number with its own, -1 alone
    retries    INTEGER,           -- failures in a row, whoever was to blame
    attempts   INTEGER,           -- failures of its own
    failed     INTEGER,           -- the next request after its last failure
    error      TEXT,
    class      INTEGER AS (CASE   -- floor(log2(weight)), which SQLite has no function for in every build
        WHEN weight < 1 << 1 THEN 0 WHEN weight < 1 << 2 THEN 1 WHEN weight < 1 << 3 THEN 2 WHEN weight < 1 << 4 THEN 3
        WHEN weight < 1 << 5 THEN 4 WHEN weight < 1 << 6 THEN 5 WHEN weight < 1 << 7 THEN 6 WHEN weight < 1 << 8 THEN 7
        WHEN weight < 1 << 9 THEN 8 WHEN weight < 1 << 10 THEN 9 WHEN weight < 1 << 11 THEN 10 WHEN weight < 1 << 12 THEN 11
        WHEN weight < 1 << 13 THEN 12 WHEN weight < 1 << 14 THEN 13 WHEN weight < 1 << 15 THEN 14 WHEN weight < 1 << 16 THEN 15
        WHEN weight < 1 << 17 THEN 16 WHEN weight < 1 << 18 THEN 17 WHEN weight < 1 << 19 THEN 18 WHEN weight < 1 << 20 THEN 19
        WHEN weight < 1 << 21 THEN 20 WHEN weight < 1 << 22 THEN 21 WHEN weight < 1 << 23 THEN 22 WHEN weight < 1 << 24 THEN 23
        WHEN weight < 1 << 25 THEN 24 WHEN weight < 1 << 26 THEN 25 WHEN weight < 1 << 27 THEN 26 WHEN weight < 1 << 28 THEN 27
        WHEN weight < 1 << 29 THEN 28 WHEN weight < 1 << 30 THEN 29 WHEN weight < 1 << 31 THEN 30 WHEN weight < 1 << 32 THEN 31
        WHEN weight < 1 << 33 THEN 32 WHEN weight < 1 << 34 THEN 33 WHEN weight < 1 << 35 THEN 34 WHEN weight < 1 << 36 THEN 35
        WHEN weight < 1 << 37 THEN 36 WHEN weight < 1 << 38 THEN 37 WHEN weight < 1 << 39 THEN 38 ELSE 39
    END) STORED,
    evidence   TEXT,              -- JSON: on which accounts it has failed, and since when
    PRIMARY KEY (source, key)
) STRICT, WITHOUT ROWID;
-- A pick compares the heads of the classes, so it neither scans nor sorts.
CREATE INDEX jobs_by_rank ON jobs (source, lane, class, due_ms, key, caller, part) WHERE part IS NULL;
CREATE INDEX jobs_set_aside ON jobs (source, due_ms, part) WHERE part IS NOT NULL;
CREATE INDEX jobs_waited_for ON jobs (source, waited_ms) WHERE waited_ms IS NOT NULL;

CREATE TABLE fields (  -- What a key is asked with, for as long as it has a job, an answer or a failure.
    source  INTEGER NOT NULL,
    key     TEXT NOT NULL,
    changed INTEGER NOT NULL,  -- requests before this one had other fields; 0 if these are its first
    json    TEXT NOT NULL,
    PRIMARY KEY (source, key)
) STRICT;

CREATE TABLE answers (  -- The cache. A row moves to the end when it changes, so the table is its own change feed.
    seq        INTEGER PRIMARY KEY,
    source     INTEGER NOT NULL,
    key        TEXT NOT NULL,
    status     INTEGER NOT NULL,  -- 0: missing, 1: found, 2: gone
    fetched_ms INTEGER NOT NULL,
    expires_ms INTEGER NOT NULL,  -- at the latest; the view `cache` applies later edits of the config
    asked_ms   INTEGER NOT NULL,  -- when it was last asked for, or fetched other than by `refresh`; `keep` counts from here
    read_ms    INTEGER,           -- when it was last asked for while it was fresh
    request    INTEGER NOT NULL,  -- the request that brought it, or the next after an import; an earlier one cannot replace it
    scope      TEXT,
    validator  TEXT,              -- JSON: its ETag or Last-Modified
    body       TEXT,
    origin     INTEGER DEFAULT 0, -- as in origins; NULL once it is forgotten, and stays only for the change feed
    is_superseded INTEGER         -- 1 if it was fetched with other fields than its key has now
) STRICT;
CREATE UNIQUE INDEX answers_by_key ON answers (source, key);
CREATE INDEX answers_by_source ON answers (source);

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

CREATE TABLE given_up (  -- Keys that failed by their own fault.
    source    INTEGER NOT NULL,
    key       TEXT NOT NULL,
    attempts  INTEGER NOT NULL,
    error     TEXT NOT NULL,
    failed_ms INTEGER NOT NULL,
    forced    INTEGER NOT NULL,  -- as its job had it: an answer to an earlier request does not clear the failure
    caller    TEXT,
    PRIMARY KEY (source, key)
) STRICT, WITHOUT ROWID;

CREATE TABLE ledger (  -- One row for each request, on disk before the request leaves.
    id          INTEGER PRIMARY KEY,
    started_at  TEXT NOT NULL,     -- as text, so that users' comparisons with datetime('now') can use the index
    account     INTEGER NOT NULL,
    source      INTEGER,
    kind        TEXT NOT NULL,
    caller      TEXT,
    keys        INTEGER NOT NULL,  -- asked for by a lookup, or brought by a page
    status      INTEGER,
    outcome     TEXT NOT NULL,
    cost        NUMERIC NOT NULL,
    cost_basis  TEXT NOT NULL,
    duration_ms INTEGER,
    bytes       INTEGER,
    error       TEXT,
    own_units   TEXT,              -- JSON: what it used of windows that count their own unit
    method      TEXT,              -- this and `endpoint` are NULL in rows from format 1
    endpoint    TEXT,
    money       REAL,              -- NULL where no price fits
    is_forwarded INTEGER NOT NULL DEFAULT 0  -- it came through the gateway, and so counts toward its caller's budget
);
CREATE INDEX ledger_by_time ON ledger (started_at);
CREATE INDEX ledger_in_flight ON ledger (id) WHERE outcome = 'in_flight';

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

CREATE TABLE tallies (  -- What the ledger cannot show, by the hour.
    hour   TEXT NOT NULL,
    target INTEGER NOT NULL,
    what   TEXT NOT NULL,  -- of a source: hits, imported, lapsed, dropped_jobs, dropped_items, refreshes, and first_looks
                           -- (under the hour in which they came due); of an account: others:WINDOW and
                           -- unpriced:MODEL; of 0: database_bytes
    amount NUMERIC NOT NULL,
    PRIMARY KEY (hour, target, what)
) WITHOUT ROWID;

CREATE TABLE scopes (  -- The collections that have been downloaded.
    id           INTEGER PRIMARY KEY,
    source       INTEGER NOT NULL,
    name         TEXT NOT NULL,  -- '' for a download that has no scope
    since_ms     INTEGER,        -- where the next pass may ask from
    since_sample TEXT,           -- how the vendor writes such a time
    since_hash   INTEGER,        -- of the request that it holds for
    full_ms      INTEGER NOT NULL DEFAULT 0,  -- from when `full_every` counts
    UNIQUE (source, name)
) STRICT;
CREATE INDEX scopes_by_full_pass ON scopes (source, full_ms);

CREATE TABLE passes (  -- Downloads. A page's items, its ledger row and the next position commit together.
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    source      INTEGER NOT NULL,
    scope       INTEGER NOT NULL,
    state       TEXT NOT NULL CONSTRAINT pass_state CHECK (state IN ('running', 'done', 'stalled')),
    pages       INTEGER NOT NULL DEFAULT 0,
    items       INTEGER NOT NULL DEFAULT 0,
    total       INTEGER,
    cost        NUMERIC NOT NULL DEFAULT 0,
    flying_cost NUMERIC NOT NULL DEFAULT 0,  -- expected of the page in flight; added to cost if that is lost
    started_ms  INTEGER NOT NULL,
    finished_ms INTEGER,
    due_ms      INTEGER NOT NULL,
    waited_ms   INTEGER NOT NULL DEFAULT 0,
    error       TEXT,
    caller      TEXT,
    retries     INTEGER NOT NULL DEFAULT 0,
    attempts    INTEGER NOT NULL DEFAULT 0,
    failed      INTEGER NOT NULL DEFAULT 0,
    progress    TEXT NOT NULL,  -- JSON: the next position, and what else the pass needs to go on
    evidence    TEXT            -- as in jobs
);
CREATE INDEX passes_by_scope ON passes (scope);
CREATE INDEX passes_running ON passes (source, due_ms) WHERE state = 'running';
CREATE UNIQUE INDEX one_open_pass ON passes (scope) WHERE state <> 'done';

CREATE TABLE positions (  -- Where an unfinished pass has been, to notice a loop.
    pass INTEGER NOT NULL,
    hash INTEGER NOT NULL,
    PRIMARY KEY (pass, hash)
) STRICT, WITHOUT ROWID;

CREATE TABLE pages (  -- The pages of each scope's last pass that had an ETag, so that a 304 can stand for them.
    scope   INTEGER NOT NULL,
    address INTEGER NOT NULL,  -- a hash of what was asked for
    pass    INTEGER NOT NULL,  -- the last that it was part of
    page    TEXT NOT NULL,     -- JSON: the tag, the keys and the next position
    PRIMARY KEY (scope, address)
) STRICT;

CREATE TABLE members (  -- Which keys a scope holds, to tell when an item is gone.
    scope  INTEGER NOT NULL,
    key    TEXT NOT NULL,
    pass   INTEGER NOT NULL,  -- the last that saw it
    misses INTEGER NOT NULL,  -- finished passes since then
    is_scoped INTEGER NOT NULL DEFAULT 1,  -- 0 in a download with no scope, which the primary key serves
    PRIMARY KEY (scope, key)
) STRICT, WITHOUT ROWID;
CREATE INDEX members_by_key ON members (key) WHERE is_scoped;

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

CREATE TABLE findings (  -- What the worker has logged, so that no later run logs it again.
    name       TEXT PRIMARY KEY,
    cleared_ms INTEGER  -- NULL while it stands
) STRICT, WITHOUT ROWID;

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

CREATE TABLE runs (  -- The last few that ended by themselves, as those of cron do. They tell when the next is overdue.
    id         INTEGER PRIMARY KEY,
    started_ms INTEGER NOT NULL
) STRICT;

CREATE VIEW cache AS  -- The answers as the present config sees them. An edit rewrites no row, so undoing it loses nothing.
SELECT seq, a.source, key, status, fetched_ms, request, scope, validator, body,
    coalesce(min(expires_ms, fetched_ms + iif(status = 1, found_ttl_ms, missing_ttl_ms), coalesce(ended_ms, expires_ms)),
        fetched_ms) AS expires_ms,
    coalesce(ended_ms, is_superseded) IS NOT NULL AS is_outdated, origin IS NULL AS is_forgotten
FROM answers a LEFT JOIN origins o ON o.source = a.source AND o.id = a.origin;

CREATE VIEW enqueue (source, key, weight, force, due_at, caller, fields) AS  -- Insert here to queue a key.
SELECT NULL, NULL, NULL, NULL, NULL, NULL, NULL WHERE 0;

CREATE TRIGGER enqueue INSTEAD OF INSERT ON enqueue BEGIN
    SELECT CASE
        WHEN NOT EXISTS (SELECT 1 FROM sources WHERE name = NEW.source AND is_configured)
            THEN RAISE(ABORT, 'eke: unknown source; check its name, or run `eke check` after adding it to the config')
        WHEN (SELECT CASE
            WHEN lookup_hash IS NULL
                THEN RAISE(ABORT, 'eke: the source has no lookup; add one to the config, or run `eke download`')
            WHEN field_paths IS NOT NULL AND NEW.fields IS NULL
                AND NOT EXISTS (SELECT 1 FROM fields WHERE source = id AND key = CAST(NEW.key AS TEXT))
                THEN RAISE(ABORT, 'eke: the lookup names {field.NAME}; give a new key its fields in the column `fields`')
            END FROM sources WHERE name = NEW.source) THEN NULL
        WHEN NEW.key IS NULL OR NEW.key = ''
            THEN RAISE(ABORT, 'eke: the key is empty')
        WHEN typeof(NEW.key) NOT IN ('text', 'integer')
            THEN RAISE(ABORT, 'eke: a key is text or a whole number; cast it to TEXT')
        WHEN length(CAST(NEW.key AS BLOB)) > 4096
            THEN RAISE(ABORT, 'eke: the key is longer than 4096 bytes')
        WHEN (typeof(NEW.weight) <> 'integer' AND CAST(NEW.weight AS REAL) <> NEW.weight) OR CAST(NEW.weight AS REAL) < 0
            THEN RAISE(ABORT, 'eke: a weight is a number that is not negative')
        WHEN CAST(NEW.force AS INTEGER) <> NEW.force
            THEN RAISE(ABORT, 'eke: force is 0 or 1')
        WHEN NEW.due_at IS NOT NULL AND (julianday(NEW.due_at) IS NULL OR typeof(NEW.due_at) <> 'text')
            THEN RAISE(ABORT, 'eke: due_at is UTC text, such as datetime(''now'', ''+1 hour'')')
        WHEN NEW.fields IS NULL THEN NULL
        WHEN iif(typeof(NEW.fields) = 'text' AND json_valid(NEW.fields), json_type(NEW.fields), '') <> 'object'
            THEN RAISE(ABORT, 'eke: fields is a JSON object, such as json_object(''city'', ''Oslo'')')
        WHEN length(CAST(NEW.fields AS BLOB)) > 16777216
            THEN RAISE(ABORT, 'eke: the fields are over 16 MiB')
        WHEN EXISTS (SELECT 1 FROM sources s, json_each(field_paths)
                     WHERE s.name = NEW.source AND json_type(NEW.fields, value) IS NULL)
            THEN RAISE(ABORT, 'eke: fields lacks a member that the lookup names as {field.NAME}')
    END;
    INSERT INTO set_fields (source, key, json)
    SELECT id, CAST(NEW.key AS TEXT), json(NEW.fields) FROM sources
    WHERE NEW.fields IS NOT NULL AND name = NEW.source AND field_paths IS NOT NULL;
    INSERT INTO admit (source, key, weight, forced, due_ms, now_ms, waited_ms, caller)
    VALUES ((SELECT id FROM sources WHERE name = NEW.source), CAST(NEW.key AS TEXT),
        CAST(max(1, min(CAST(coalesce(NEW.weight, 1) AS REAL) + 0.999, 1e12)) AS INTEGER),
        CASE WHEN NEW.force THEN (SELECT coalesce(max(id), 0) + 1 FROM ledger) ELSE 0 END,
        CAST((julianday(coalesce(NEW.due_at, 'now')) - 2440587.5) * 86400000 + 0.5 AS INTEGER),
        CAST((julianday('now') - 2440587.5) * 86400000 + 0.5 AS INTEGER),
        NULL, nullif(CAST(NEW.caller AS TEXT), ''));
END;

CREATE VIEW set_fields (source, key, json) AS  -- eke's own way to give a key its fields, before it is admitted.
SELECT NULL, NULL, NULL WHERE 0;

-- Only the fields that the lookup names count, in any order. Given a path twice, json_extract returns the exact JSON.
CREATE TRIGGER set_fields INSTEAD OF INSERT ON set_fields
WHEN NOT EXISTS (SELECT 1 FROM fields WHERE source = NEW.source AND key = NEW.key AND (json = NEW.json OR NOT EXISTS (
    SELECT 1 FROM json_each((SELECT field_paths FROM sources WHERE id = NEW.source))
    WHERE json_extract(fields.json, value, value) <> json_extract(NEW.json, value, value))))
BEGIN
    -- An answer that was imported or downloaded had no fields, and stays as it is.
    UPDATE answers SET is_superseded = 1, expires_ms = fetched_ms, validator = NULL
    WHERE source = NEW.source AND key = NEW.key AND EXISTS (SELECT 1 FROM fields WHERE source = NEW.source AND key = NEW.key);
    UPDATE jobs SET part = NULL, retries = NULL, attempts = NULL, failed = NULL, error = NULL, evidence = NULL
    WHERE source = NEW.source AND key = NEW.key;
    DELETE FROM given_up WHERE source = NEW.source AND key = NEW.key;
    INSERT INTO fields (source, key, changed, json) VALUES (NEW.source, NEW.key, 0, NEW.json)
    ON CONFLICT (source, key) DO UPDATE SET changed = (SELECT coalesce(max(id), 0) + 1 FROM ledger), json = excluded.json;
END;

CREATE VIEW admit (source, key, weight, forced, due_ms, now_ms, waited_ms, caller) AS  -- eke's own way into the queue.
SELECT NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL WHERE 0;

-- The rules of enqueueing. src/store/enqueue.rs has them again for whole batches, and a test holds the two equal.
CREATE TRIGGER admit INSTEAD OF INSERT ON admit BEGIN
    INSERT INTO jobs (source, key, lane, weight, due_ms, asked_ms, is_automatic, forced, waited_ms, caller)
    SELECT NEW.source, NEW.key, expiry IS NOT NULL, NEW.weight,
        -- A refresh is overdue from when its answer expired. Only a forced one is due before that.
        CASE WHEN expiry IS NULL THEN NEW.due_ms
             WHEN NOT NEW.forced AND expiry > NEW.due_ms THEN expiry
             WHEN NEW.due_ms > NEW.now_ms THEN NEW.due_ms
             ELSE min(expiry, NEW.due_ms) END,
        NEW.now_ms,
        expiry IS NOT NULL AND NOT NEW.forced AND expiry > max(NEW.due_ms, NEW.now_ms),
        NEW.forced, NEW.waited_ms, NEW.caller
    -- An answer from the future is stale. Clocks may differ by 5 s.
    FROM (SELECT (SELECT iif(fetched_ms > NEW.now_ms + 5000, NEW.now_ms, expires_ms) FROM cache
        WHERE source = NEW.source AND key = NEW.key AND NOT is_forgotten) AS expiry)
    WHERE expiry IS NULL OR NEW.forced OR expiry <= max(NEW.due_ms, NEW.now_ms)
        OR (SELECT refreshes FROM sources WHERE id = NEW.source)
        OR EXISTS (SELECT 1 FROM jobs WHERE source = NEW.source AND key = NEW.key)
    ON CONFLICT (source, key) DO UPDATE SET
        weight = min(weight + excluded.weight, 1000000000000),
        -- Asking again does not cut a back-off short.
        due_ms = CASE WHEN part IS NULL THEN min(due_ms, excluded.due_ms) ELSE due_ms END,
        asked_ms = excluded.asked_ms,
        is_automatic = is_automatic AND excluded.is_automatic,
        forced = max(forced, excluded.forced),
        waited_ms = coalesce(max(waited_ms, excluded.waited_ms), waited_ms, excluded.waited_ms),
        caller = coalesce(caller, excluded.caller);
    INSERT INTO tallies (hour, target, what, amount)
    SELECT strftime('%Y-%m-%d %H:00:00', NEW.now_ms / 1000, 'unixepoch'), source, 'hits', 1 FROM cache
    WHERE NOT NEW.forced AND source = NEW.source AND key = NEW.key
        AND expires_ms > NEW.now_ms AND fetched_ms <= NEW.now_ms + 5000 AND NOT is_forgotten
    ON CONFLICT (hour, target, what) DO UPDATE SET amount = amount + excluded.amount;
    UPDATE answers SET asked_ms = NEW.now_ms, read_ms = NEW.now_ms
    WHERE source = (SELECT id FROM sources WHERE id = NEW.source AND (is_pruned OR download_hash IS NOT NULL))
        AND answers.key = NEW.key;
END;

CREATE VIEW queue AS
SELECT s.name AS source, key, CASE lane WHEN 0 THEN 'first_look' ELSE 'refresh' END AS lane, weight,
    strftime('%Y-%m-%d %H:%M:%f', due_ms / 1000.0, 'unixepoch') AS due_at,
    coalesce(attempts, 0) AS attempts, caller, error
FROM sources s CROSS JOIN jobs ON jobs.source = s.id;

CREATE VIEW items AS
SELECT s.name AS source, key, scope, CASE status WHEN 0 THEN 'missing' WHEN 1 THEN 'found' ELSE 'gone' END AS status, body,
    strftime('%Y-%m-%d %H:%M:%f', fetched_ms / 1000.0, 'unixepoch') AS fetched_at,
    strftime('%Y-%m-%d %H:%M:%f', expires_ms / 1000.0, 'unixepoch') AS expires_at,
    seq
FROM sources s CROSS JOIN cache ON cache.source = s.id;

CREATE VIEW failures AS
SELECT s.name AS source, key, attempts, error, strftime('%Y-%m-%d %H:%M:%f', failed_ms / 1000.0, 'unixepoch') AS failed_at
FROM sources s CROSS JOIN given_up ON given_up.source = s.id;

CREATE VIEW requests AS
SELECT ledger.id, started_at, a.api, a.name AS account, s.name AS source, kind, caller, keys, status, outcome, cost,
    cost_basis, duration_ms, bytes, error, method, endpoint, money
FROM ledger LEFT JOIN targets a ON a.id = ledger.account LEFT JOIN sources s ON s.id = ledger.source;

CREATE VIEW cost_by_hour AS
SELECT hour, a.api, a.name AS account, s.name AS source, sum(requests) AS requests, sum(cost) AS cost,
    sum(money) AS money
FROM spend LEFT JOIN targets a ON a.id = spend.account LEFT JOIN sources s ON s.id = spend.source
GROUP BY hour, spend.account, spend.source;

CREATE VIEW cost_by_day AS
SELECT substr(hour, 1, 10) AS day, a.api, a.name AS account, s.name AS source, sum(requests) AS requests, sum(cost) AS cost,
    sum(money) AS money
FROM spend LEFT JOIN targets a ON a.id = spend.account LEFT JOIN sources s ON s.id = spend.source
GROUP BY day, spend.account, spend.source;

CREATE VIEW holds AS
SELECT t.target, reason, strftime('%Y-%m-%d %H:%M:%f', until_ms / 1000.0, 'unixepoch') AS until, t.level, kind,
    nullif(partition, '') AS partition
FROM waits JOIN targets t ON t.id = waits.target
WHERE t.is_configured AND (until_ms IS NULL OR until_ms > (julianday('now') - 2440587.5) * 86400000);

CREATE VIEW accounts AS  -- Each with the hold, on it or on its api, that ends last.
SELECT a.api, a.name, strftime('%Y-%m-%d %H:%M:%f', until_ms / 1000.0, 'unixepoch') AS deferred_until, reason
FROM targets a LEFT JOIN waits ON (waits.target, waits.partition, kind) = (
    SELECT w.target, w.partition, w.kind FROM waits w
    WHERE w.target IN (a.id, (SELECT id FROM targets WHERE level = 'api' AND target = a.api))
        AND (w.until_ms IS NULL OR w.until_ms > (julianday('now') - 2440587.5) * 86400000)
    ORDER BY w.until_ms DESC NULLS FIRST LIMIT 1)
WHERE a.level = 'account' AND a.is_configured;

CREATE VIEW windows AS  -- A source's budget has no account, and is named SOURCE/budget.
SELECT t.api, CASE level WHEN 'account' THEN t.name END AS account,
    CASE level WHEN 'account' THEN r.name ELSE t.name || '/' || r.name END AS name, quota, remaining, used_percent,
    strftime('%Y-%m-%d %H:%M:%f', resets_ms / 1000.0, 'unixepoch') AS resets_at,
    strftime('%Y-%m-%d %H:%M:%f', observed_ms / 1000.0, 'unixepoch') AS observed_at, nullif(r.partition, '') AS partition
FROM readings r JOIN targets t ON t.id = r.target WHERE t.is_configured;

CREATE VIEW downloads AS
SELECT p.id, s.name AS source, nullif(scopes.name, '') AS scope, state, pages, items, total, cost,
    strftime('%Y-%m-%d %H:%M:%f', started_ms / 1000.0, 'unixepoch') AS started_at,
    strftime('%Y-%m-%d %H:%M:%f', finished_ms / 1000.0, 'unixepoch') AS finished_at,
    error, caller
FROM passes p JOIN sources s ON s.id = p.source JOIN scopes ON scopes.id = p.scope;
