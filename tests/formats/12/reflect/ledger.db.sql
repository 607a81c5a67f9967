BEGIN TRANSACTION;
CREATE TABLE cursors (path BLOB PRIMARY KEY, body TEXT NOT NULL);
INSERT INTO "cursors" VALUES(CAST('@HOME@/.claude/projects/@SLUG@/08364fe4-e19c-4f9c-94dd-2d6c9cd89ade.jsonl' AS BLOB),'{"session": "08364fe4-e19c-4f9c-94dd-2d6c9cd89ade", "source": "claude", "is_subagent": false, "cwd": "@HOME@/api", "skipped": null, "stamp": [2495, 1772365800000000000], "offset": 2495, "anchor": "cc323a76581b87e0", "has_replied": true, "last_message_id": "5c486baa247f4f3c8e2a69fb23d8b2c8", "open_calls": {}, "refused": null, "calls_since_refusal": 0, "failed": {"tool": "Bash", "words": ["scripts/run-tests.sh"], "line": "bash: scripts/run-tests.sh: No such file or directory", "is_red_test": false, "since": [], "calls": 0}, "unfixed": [{"piece": {"id": "frit3u7j4", "text": "bash: scripts/run-tests.sh: No such file or directory", "tool": "Bash", "command": "scripts/run-tests.sh"}, "is_red_test": false, "since": [], "calls": 0}]}');
INSERT INTO "cursors" VALUES(CAST('@HOME@/.claude/projects/@SLUG@/5abee461-ffe3-4c87-8ec8-84a3bd8c5f6c.jsonl' AS BLOB),'{"session": "5abee461-ffe3-4c87-8ec8-84a3bd8c5f6c", "source": "claude", "is_subagent": false, "cwd": "@HOME@/api", "skipped": null, "stamp": [2495, 1772365800000000000], "offset": 2495, "anchor": "1fe55e309eb02ff1", "has_replied": true, "last_message_id": "f7c80577175147a8a56c1c1e498e2c05", "open_calls": {}, "refused": null, "calls_since_refusal": 0, "failed": {"tool": "Bash", "words": ["scripts/run-tests.sh"], "line": "bash: scripts/run-tests.sh: No such file or directory", "is_red_test": false, "since": [], "calls": 0}, "unfixed": [{"piece": {"id": "frit3u7j4", "text": "bash: scripts/run-tests.sh: No such file or directory", "tool": "Bash", "command": "scripts/run-tests.sh"}, "is_red_test": false, "since": [], "calls": 0}]}');
INSERT INTO "cursors" VALUES(CAST('@HOME@/.claude/projects/@SLUG@/c4851da9-0c1d-45ab-8e89-356cd26f13b6.jsonl' AS BLOB),'{"session": "c4851da9-0c1d-45ab-8e89-356cd26f13b6", "source": "claude", "is_subagent": false, "cwd": "@HOME@/api", "skipped": null, "stamp": [2495, 1772365800000000000], "offset": 2495, "anchor": "55537dd3d492bf9e", "has_replied": true, "last_message_id": "66a8da1930184c1193a05b887cbdd6cd", "open_calls": {}, "refused": null, "calls_since_refusal": 0, "failed": {"tool": "Bash", "words": ["scripts/run-tests.sh"], "line": "bash: scripts/run-tests.sh: No such file or directory", "is_red_test": false, "since": [], "calls": 0}, "unfixed": [{"piece": {"id": "frit3u7j4", "text": "bash: scripts/run-tests.sh: No such file or directory", "tool": "Bash", "command": "scripts/run-tests.sh"}, "is_red_test": false, "since": [], "calls": 0}]}');
CREATE TABLE material (
    id TEXT NOT NULL, session TEXT NOT NULL, at REAL NOT NULL, queued_at REAL NOT NULL,
    is_sent INTEGER NOT NULL, body TEXT NOT NULL, UNIQUE (id, session)
);
INSERT INTO "material" VALUES('sns7b2qvx','08364fe4-e19c-4f9c-94dd-2d6c9cd89ade',1772365800.0,1772366400.0,0,'{"id":"sns7b2qvx","text":"Fix the basket","source":"claude"}');
INSERT INTO "material" VALUES('frit3u7j4','08364fe4-e19c-4f9c-94dd-2d6c9cd89ade',1772365800.0,1772366400.0,0,'{"id":"frit3u7j4","text":"bash: scripts/run-tests.sh: No such file or directory","tool":"Bash","command":"scripts/run-tests.sh","source":"claude"}');
INSERT INTO "material" VALUES('sns7b2qvx','5abee461-ffe3-4c87-8ec8-84a3bd8c5f6c',1772365800.0,1772366400.0,0,'{"id":"sns7b2qvx","text":"Fix the basket","source":"claude"}');
INSERT INTO "material" VALUES('frit3u7j4','5abee461-ffe3-4c87-8ec8-84a3bd8c5f6c',1772365800.0,1772366400.0,0,'{"id":"frit3u7j4","text":"bash: scripts/run-tests.sh: No such file or directory","tool":"Bash","command":"scripts/run-tests.sh","source":"claude"}');
INSERT INTO "material" VALUES('sns7b2qvx','c4851da9-0c1d-45ab-8e89-356cd26f13b6',1772365800.0,1772366400.0,0,'{"id":"sns7b2qvx","text":"Fix the basket","source":"claude"}');
INSERT INTO "material" VALUES('frit3u7j4','c4851da9-0c1d-45ab-8e89-356cd26f13b6',1772365800.0,1772366400.0,0,'{"id":"frit3u7j4","text":"bash: scripts/run-tests.sh: No such file or directory","tool":"Bash","command":"scripts/run-tests.sh","source":"claude"}');
CREATE TABLE seen (key INTEGER PRIMARY KEY, owner INTEGER);
INSERT INTO "seen" VALUES(-8243002152029121480,99729383761255);
INSERT INTO "seen" VALUES(-8068211096055093149,-13402398359737);
INSERT INTO "seen" VALUES(-7948312159409855640,-13402398359737);
INSERT INTO "seen" VALUES(-5948008713694841515,99729383761255);
INSERT INTO "seen" VALUES(-5720920556721903223,-117720039968498);
INSERT INTO "seen" VALUES(-5429609554275150857,-13402398359737);
INSERT INTO "seen" VALUES(-5140838099500915747,-13402398359737);
INSERT INTO "seen" VALUES(-4169432338507502873,-117720039968498);
INSERT INTO "seen" VALUES(689974444569935401,-117720039968498);
INSERT INTO "seen" VALUES(1093111891611375336,99729383761255);
INSERT INTO "seen" VALUES(3019905263481627477,99729383761255);
INSERT INTO "seen" VALUES(3137948214970575941,-13402398359737);
INSERT INTO "seen" VALUES(3151140609399229834,-117720039968498);
INSERT INTO "seen" VALUES(3744853085561549473,-117720039968498);
INSERT INTO "seen" VALUES(5723492502221131392,-117720039968498);
INSERT INTO "seen" VALUES(6387158818240379736,99729383761255);
INSERT INTO "seen" VALUES(6481940356151020437,99729383761255);
INSERT INTO "seen" VALUES(7031182678816498310,-13402398359737);
INSERT INTO "seen" VALUES(7743487742955830069,-117720039968498);
INSERT INTO "seen" VALUES(8636555366486713712,-13402398359737);
INSERT INTO "seen" VALUES(8805098874481805805,99729383761255);
CREATE TABLE sessions (id TEXT PRIMARY KEY, messages INTEGER NOT NULL, began_at REAL NOT NULL);
INSERT INTO "sessions" VALUES('08364fe4-e19c-4f9c-94dd-2d6c9cd89ade',6,1772365800.0);
INSERT INTO "sessions" VALUES('5abee461-ffe3-4c87-8ec8-84a3bd8c5f6c',6,1772365800.0);
INSERT INTO "sessions" VALUES('c4851da9-0c1d-45ab-8e89-356cd26f13b6',6,1772365800.0);
CREATE TABLE signals (
    id INTEGER PRIMARY KEY, session TEXT NOT NULL, at REAL NOT NULL, body TEXT NOT NULL
);
CREATE TABLE tallies (
    day TEXT, session TEXT, calls INTEGER NOT NULL, errors INTEGER NOT NULL,
    PRIMARY KEY (day, session)
);
INSERT INTO "tallies" VALUES('2026-03-01','08364fe4-e19c-4f9c-94dd-2d6c9cd89ade',1,1);
INSERT INTO "tallies" VALUES('2026-03-01','5abee461-ffe3-4c87-8ec8-84a3bd8c5f6c',1,1);
INSERT INTO "tallies" VALUES('2026-03-01','c4851da9-0c1d-45ab-8e89-356cd26f13b6',1,1);
COMMIT;
PRAGMA user_version = 4;
