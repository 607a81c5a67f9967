BEGIN TRANSACTION;
CREATE TABLE cursors (path BLOB PRIMARY KEY, body TEXT NOT NULL);
INSERT INTO "cursors" VALUES(CAST('@HOME@/.claude/projects/-home-api/504c6069-6c43-4c57-8745-9f9f290584e2.jsonl' AS BLOB),'{"session": "504c6069-6c43-4c57-8745-9f9f290584e2", "is_nanobot": false, "is_subagent": false, "cwd": "@HOME@/api", "skipped": null, "stamp": [2250, 1772365800000000000], "offset": 2250, "anchor": "b399a8d39b2a1e5c", "has_replied": true, "last_message_id": "b49ea46d1a704a358e05bb3b8d5816c3", "open_calls": {}}');
INSERT INTO "cursors" VALUES(CAST('@HOME@/.claude/projects/-home-api/7e62a158-b692-44a4-8afe-cae22858ff2f.jsonl' AS BLOB),'{"session": "7e62a158-b692-44a4-8afe-cae22858ff2f", "is_nanobot": false, "is_subagent": false, "cwd": "@HOME@/api", "skipped": null, "stamp": [2250, 1772365800000000000], "offset": 2250, "anchor": "465768ba9eaff260", "has_replied": true, "last_message_id": "8af19533b38a4ad6bb728b3f2c6d1b89", "open_calls": {}}');
INSERT INTO "cursors" VALUES(CAST('@HOME@/.claude/projects/-home-api/d39b985c-e0b9-4323-a671-8f8ec153f0bb.jsonl' AS BLOB),'{"session": "d39b985c-e0b9-4323-a671-8f8ec153f0bb", "is_nanobot": false, "is_subagent": false, "cwd": "@HOME@/api", "skipped": null, "stamp": [2250, 1772365800000000000], "offset": 2250, "anchor": "7e1f6b62c8029585", "has_replied": true, "last_message_id": "90178ac8b4fd4c41b55db279567cf05b", "open_calls": {}}');
CREATE TABLE seen (key INTEGER PRIMARY KEY);
INSERT INTO "seen" VALUES(-6568235368343823173);
INSERT INTO "seen" VALUES(-6027685597526824901);
INSERT INTO "seen" VALUES(-4907700193729287213);
INSERT INTO "seen" VALUES(-4731845411764320777);
INSERT INTO "seen" VALUES(-4655925361511947334);
INSERT INTO "seen" VALUES(-3647375877492775817);
INSERT INTO "seen" VALUES(-1331983276978589108);
INSERT INTO "seen" VALUES(-504829912145295510);
INSERT INTO "seen" VALUES(429657691013018752);
INSERT INTO "seen" VALUES(960203832581195859);
INSERT INTO "seen" VALUES(2403268019053397032);
INSERT INTO "seen" VALUES(2536561604193777231);
INSERT INTO "seen" VALUES(3410476881351041788);
INSERT INTO "seen" VALUES(4574021027610072659);
INSERT INTO "seen" VALUES(5306131040705134610);
INSERT INTO "seen" VALUES(6151694560692089345);
INSERT INTO "seen" VALUES(6821155109545428201);
INSERT INTO "seen" VALUES(8069739957478623070);
INSERT INTO "seen" VALUES(8304741181477144662);
INSERT INTO "seen" VALUES(8515471954410869164);
INSERT INTO "seen" VALUES(9175549696134457153);
CREATE TABLE sessions (id TEXT PRIMARY KEY, messages INTEGER NOT NULL, began_at REAL NOT NULL);
INSERT INTO "sessions" VALUES('504c6069-6c43-4c57-8745-9f9f290584e2',6,1772365800.0);
INSERT INTO "sessions" VALUES('7e62a158-b692-44a4-8afe-cae22858ff2f',6,1772365800.0);
INSERT INTO "sessions" VALUES('d39b985c-e0b9-4323-a671-8f8ec153f0bb',6,1772365800.0);
CREATE TABLE signals (
    id INTEGER PRIMARY KEY, session TEXT NOT NULL, at REAL NOT NULL, queued_at REAL NOT NULL,
    awaits_rules INTEGER NOT NULL, awaits_model INTEGER NOT NULL, body TEXT NOT NULL
);
INSERT INTO "signals" VALUES(1,'504c6069-6c43-4c57-8745-9f9f290584e2',1772365800.0,1772366400.0,0,1,'["opening", "Fix the basket", "", "", ""]');
INSERT INTO "signals" VALUES(2,'504c6069-6c43-4c57-8745-9f9f290584e2',1772365800.0,1772366400.0,0,1,'["failure", "Exit code 127\nbash: scripts/run-tests.sh: No such file or directory", "Bash", "scripts/run-tests.sh", "@HOME@/api"]');
INSERT INTO "signals" VALUES(3,'504c6069-6c43-4c57-8745-9f9f290584e2',1772365800.0,1772366400.0,0,1,'["prompt", "Thanks", "", "", ""]');
INSERT INTO "signals" VALUES(4,'7e62a158-b692-44a4-8afe-cae22858ff2f',1772365800.0,1772366400.0,0,1,'["opening", "Fix the basket", "", "", ""]');
INSERT INTO "signals" VALUES(5,'7e62a158-b692-44a4-8afe-cae22858ff2f',1772365800.0,1772366400.0,0,1,'["failure", "Exit code 127\nbash: scripts/run-tests.sh: No such file or directory", "Bash", "scripts/run-tests.sh", "@HOME@/api"]');
INSERT INTO "signals" VALUES(6,'7e62a158-b692-44a4-8afe-cae22858ff2f',1772365800.0,1772366400.0,0,1,'["prompt", "Thanks", "", "", ""]');
INSERT INTO "signals" VALUES(7,'d39b985c-e0b9-4323-a671-8f8ec153f0bb',1772365800.0,1772366400.0,0,1,'["opening", "Fix the basket", "", "", ""]');
INSERT INTO "signals" VALUES(8,'d39b985c-e0b9-4323-a671-8f8ec153f0bb',1772365800.0,1772366400.0,0,1,'["failure", "Exit code 127\nbash: scripts/run-tests.sh: No such file or directory", "Bash", "scripts/run-tests.sh", "@HOME@/api"]');
INSERT INTO "signals" VALUES(9,'d39b985c-e0b9-4323-a671-8f8ec153f0bb',1772365800.0,1772366400.0,0,1,'["prompt", "Thanks", "", "", ""]');
CREATE TABLE tallies (
    day TEXT, session TEXT, calls INTEGER NOT NULL, errors INTEGER NOT NULL,
    PRIMARY KEY (day, session)
);
INSERT INTO "tallies" VALUES('2026-03-01','504c6069-6c43-4c57-8745-9f9f290584e2',1,1);
INSERT INTO "tallies" VALUES('2026-03-01','7e62a158-b692-44a4-8afe-cae22858ff2f',1,1);
INSERT INTO "tallies" VALUES('2026-03-01','d39b985c-e0b9-4323-a671-8f8ec153f0bb',1,1);
CREATE INDEX signals_for_rules ON signals (session) WHERE awaits_rules;
CREATE INDEX signals_for_model ON signals (session) WHERE awaits_model;
CREATE INDEX signals_by_age ON signals (queued_at) WHERE NOT awaits_rules
;
COMMIT;
PRAGMA user_version = 1;
