"""Brings a ledger of an earlier format to the current one, in a single transaction.

The statements are frozen: they describe one format's difference from the one before, and do not
follow later changes to the schema.
"""

import json
import sqlite3
from collections.abc import Sequence

_RELEASE_TRIGGER = """
DROP TRIGGER release_{column};
CREATE TRIGGER release_{column} AFTER UPDATE OF {column} ON articles
WHEN old.{column} NOT NULL AND old.{column} IS NOT new.{column} AND {condition}
BEGIN
    REPLACE INTO released VALUES ('{column}', old.{column}, old.key, strftime('%s', 'now'));
END;
"""

# From a row of `twin_signatures`. A still video added no hashes to the 25 of the file and the text.
_FINGERPRINT_OF_SIGNATURE = """json_object(
    'hashes', json(coalesce(hashes, '[]')), 'text_sketch', hex(text_sketch),
    'video_digest', twin_signatures.video_digest,
    'has_stock_video', json(iif(json_array_length(hashes) <= 25, 'true', 'false'))
)"""

_FORMAT_2 = f"""
ALTER TABLE articles ADD COLUMN original_key TEXT;
ALTER TABLE articles ADD COLUMN revision_reason TEXT;
ALTER TABLE articles ADD COLUMN revision_detail TEXT;
ALTER TABLE articles ADD COLUMN video_version TEXT;
ALTER TABLE articles ADD COLUMN cover_version TEXT;
CREATE INDEX articles_by_revision_reason ON articles (revision_reason)
WHERE revision_reason NOT NULL;
UPDATE articles SET original_key = substr(detail, 1, instr(detail, ' ') - 1)
WHERE reason IN ('duplicate_video', 'duplicate_text', 'copy_of_removed');

CREATE TABLE revisions (
    key TEXT NOT NULL, replaced_s INTEGER NOT NULL DEFAULT (strftime('%s', 'now')),
    video_digest TEXT, title TEXT, abstract TEXT, body TEXT
);
CREATE INDEX revisions_by_key ON revisions (key);

-- Format 1 did not record where an opt-out was seen, so only a visit to the page lifts it.
CREATE TABLE opt_out_signals (
    key TEXT, subject TEXT, source TEXT, url TEXT NOT NULL, PRIMARY KEY (key, subject, source)
);
CREATE INDEX opt_out_signals_by_url ON opt_out_signals (source, url);
INSERT INTO opt_out_signals SELECT key, 'page', 'response', url FROM articles
WHERE state = 'rejected'
AND reason IN ('robots_disallowed', 'content_signal', 'tdm_reservation', 'noai');
DELETE FROM opt_outs WHERE key NOT IN (SELECT key FROM opt_out_signals);
INSERT OR IGNORE INTO opt_outs SELECT key, strftime('%s', 'now') FROM opt_out_signals;
-- It also began to erase an opt-out without a second sighting.
DELETE FROM erasures WHERE key IN (SELECT key FROM opt_outs);

ALTER TABLE pages ADD COLUMN former_key TEXT;
CREATE INDEX pages_by_former_key ON pages (former_key) WHERE former_key NOT NULL;

-- Its negative results never expired.
ALTER TABLE pages ADD COLUMN retry_run INTEGER;
ALTER TABLE pages ADD COLUMN retry_subject TEXT;
CREATE INDEX pages_by_retry ON pages (site, retry_run) WHERE retry_run NOT NULL;
UPDATE pages SET retry_run = 0, attempts = 1, etag = NULL, last_modified = NULL
WHERE outcome != 'removed' AND (
    attempts OR outcome IN ('http_404', 'http_410')
    OR key IN (SELECT key FROM articles WHERE state = 'rejected' AND reason = 'wrong_language')
);

CREATE TEMP TABLE released_1 AS SELECT * FROM released;
DROP TABLE released;
CREATE TABLE released (
    kind TEXT, name TEXT, key TEXT, released_s INTEGER NOT NULL, PRIMARY KEY (kind, name, key)
);
INSERT INTO released SELECT kind, name, '', strftime('%s', 'now') FROM released_1;
DROP TABLE released_1;
{_RELEASE_TRIGGER.format(column="raw_video", condition="old.origin = 'crawl'")}
{_RELEASE_TRIGGER.format(column="raw_cover", condition="old.origin = 'crawl'")}
{_RELEASE_TRIGGER.format(column="video_digest", condition="true")}
{_RELEASE_TRIGGER.format(column="cover_digest", condition="true")}

CREATE TABLE removals (name TEXT PRIMARY KEY, key TEXT NOT NULL, record TEXT NOT NULL);
CREATE INDEX removals_by_key ON removals (key);
CREATE TABLE removal_hashes (hash INTEGER, name TEXT, PRIMARY KEY (hash, name)) WITHOUT ROWID;
-- Of a removed article, format 1 kept at most its signature.
INSERT INTO removals SELECT key || '/signature', key, json_object(
    'name', key || '/signature', 'key', key, 'origin', origin, 'source_id', source_id, 'url', url,
    'site', site, 'published', published, 'raw_video', raw_video, 'raw_stamp', raw_stamp,
    'fingerprint', {_FINGERPRINT_OF_SIGNATURE}
) FROM articles LEFT JOIN twin_signatures USING (key) WHERE state = 'removed';
INSERT INTO removal_hashes SELECT value, name
FROM removals, json_each(record, '$.fingerprint.hashes');

CREATE TABLE erased_fingerprints (key TEXT NOT NULL, record TEXT NOT NULL);
CREATE INDEX erased_fingerprints_by_key ON erased_fingerprints (key);
CREATE TRIGGER erased_article_returns AFTER UPDATE OF state ON articles
WHEN new.state = 'extracted'
BEGIN DELETE FROM erased_fingerprints WHERE key = new.key; END;
INSERT INTO erased_fingerprints SELECT key, {_FINGERPRINT_OF_SIGNATURE}
FROM articles JOIN twin_signatures USING (key)
WHERE state != 'removed' AND coalesce(title, body, articles.video_digest) IS NULL;

CREATE TRIGGER presumed_opt_out_is_seen AFTER INSERT ON opt_out_signals
WHEN new.source IN ('policy', 'response')
BEGIN
    UPDATE opt_outs SET since_s = strftime('%s', 'now') + 1
    WHERE key = new.key AND since_s = 9e999;
END;

CREATE TABLE target_hashes (
    hash INTEGER, key TEXT, target TEXT NOT NULL, PRIMARY KEY (hash, key)
) WITHOUT ROWID;
CREATE INDEX target_hashes_by_key ON target_hashes (key);
CREATE TABLE shared_targets (hash INTEGER PRIMARY KEY);
CREATE TABLE target_changes (key TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TRIGGER target_inserted AFTER INSERT ON articles WHEN new.state = 'extracted'
BEGIN INSERT OR IGNORE INTO target_changes VALUES (new.key); END;
CREATE TRIGGER target_updated AFTER UPDATE OF state ON articles
WHEN new.state = 'extracted' AND old.state != 'packed'
BEGIN INSERT OR IGNORE INTO target_changes VALUES (new.key); END;
INSERT INTO target_changes SELECT key FROM articles WHERE ever_packed OR state = 'extracted';

PRAGMA user_version = 2;
"""


def migrate_to_format_2(db: sqlite3.Connection, snapshots: Sequence[str]) -> None:
    """`snapshots` are pinned, because format 1 pruned nothing unless it was asked to."""
    with db:
        db.executescript(f"BEGIN IMMEDIATE; {_FORMAT_2}")
        db.execute("REPLACE INTO memory VALUES ('pins', ?)", (json.dumps(list(snapshots)),))
