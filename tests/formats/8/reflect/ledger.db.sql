BEGIN TRANSACTION;
CREATE TABLE cursors (path BLOB PRIMARY KEY, body TEXT NOT NULL);
INSERT INTO "cursors" VALUES(X'40484F4D45402F2E636C617564652F70726F6A656374732F2D746D702D6638686F6D652D6170692F31323339396335632D353039632D343435302D386263312D3433636631366630653934382E6A736F6E6C','{"session": "12399c5c-509c-4450-8bc1-43cf16f0e948", "source": "claude", "is_subagent": false, "cwd": "@HOME@/api", "skipped": null, "stamp": [2243, 1772365800000000000], "offset": 2243, "anchor": "c6166d89bb1f7600", "has_replied": true, "last_message_id": "863156bb2b6c4ff4ba1836c4a3dcab04", "open_calls": {}, "refused": null, "calls_since_refusal": 0, "failed": {"tool": "Bash", "words": ["scripts/run-tests.sh"], "line": "bash: scripts/run-tests.sh: No such file or directory", "is_red_test": false, "since": [], "calls": 0}}');
INSERT INTO "cursors" VALUES(X'40484F4D45402F2E636C617564652F70726F6A656374732F2D746D702D6638686F6D652D6170692F32346563383530342D633065662D343132372D393538392D6134363663653965316364332E6A736F6E6C','{"session": "24ec8504-c0ef-4127-9589-a466ce9e1cd3", "source": "claude", "is_subagent": false, "cwd": "@HOME@/api", "skipped": null, "stamp": [2243, 1772365800000000000], "offset": 2243, "anchor": "5b0ff3e3ea3b8e92", "has_replied": true, "last_message_id": "588280e4d521422ca558170be63c31c6", "open_calls": {}, "refused": null, "calls_since_refusal": 0, "failed": {"tool": "Bash", "words": ["scripts/run-tests.sh"], "line": "bash: scripts/run-tests.sh: No such file or directory", "is_red_test": false, "since": [], "calls": 0}}');
INSERT INTO "cursors" VALUES(X'40484F4D45402F2E636C617564652F70726F6A656374732F2D746D702D6638686F6D652D6170692F37343935326433302D306237642D343732352D626264362D3934643632383063386663622E6A736F6E6C','{"session": "74952d30-0b7d-4725-bbd6-94d6280c8fcb", "source": "claude", "is_subagent": false, "cwd": "@HOME@/api", "skipped": null, "stamp": [2243, 1772365800000000000], "offset": 2243, "anchor": "b4b6a1801dcec8f9", "has_replied": true, "last_message_id": "52ef8adb893b4055bef72b7537bbbfea", "open_calls": {}, "refused": null, "calls_since_refusal": 0, "failed": {"tool": "Bash", "words": ["scripts/run-tests.sh"], "line": "bash: scripts/run-tests.sh: No such file or directory", "is_red_test": false, "since": [], "calls": 0}}');
CREATE TABLE seen (key INTEGER PRIMARY KEY, owner INTEGER);
INSERT INTO "seen" VALUES(-8782058700451895020,29104105290387);
INSERT INTO "seen" VALUES(-8718990570870032971,5448480162898);
INSERT INTO "seen" VALUES(-7939004025616061388,29104105290387);
INSERT INTO "seen" VALUES(-6553080552155426453,5448480162898);
INSERT INTO "seen" VALUES(-4984653441391493068,5448480162898);
INSERT INTO "seen" VALUES(-4174165373078605946,-33314441345159);
INSERT INTO "seen" VALUES(-1478088674330193073,29104105290387);
INSERT INTO "seen" VALUES(239064013211044230,29104105290387);
INSERT INTO "seen" VALUES(1224779809844708467,29104105290387);
INSERT INTO "seen" VALUES(1887076446413283966,5448480162898);
INSERT INTO "seen" VALUES(2405266503065328076,29104105290387);
INSERT INTO "seen" VALUES(2925551535007912187,29104105290387);
INSERT INTO "seen" VALUES(3005221361237076029,5448480162898);
INSERT INTO "seen" VALUES(3554821454600836913,5448480162898);
INSERT INTO "seen" VALUES(3573688621364994859,-33314441345159);
INSERT INTO "seen" VALUES(4389131570414752924,-33314441345159);
INSERT INTO "seen" VALUES(5377174987449925735,-33314441345159);
INSERT INTO "seen" VALUES(5659290631461241043,5448480162898);
INSERT INTO "seen" VALUES(6565462531965824804,-33314441345159);
INSERT INTO "seen" VALUES(7496344932163508217,-33314441345159);
INSERT INTO "seen" VALUES(8843420454287110924,-33314441345159);
CREATE TABLE sessions (id TEXT PRIMARY KEY, messages INTEGER NOT NULL, began_at REAL NOT NULL);
INSERT INTO "sessions" VALUES('12399c5c-509c-4450-8bc1-43cf16f0e948',6,1772365800.0);
INSERT INTO "sessions" VALUES('24ec8504-c0ef-4127-9589-a466ce9e1cd3',6,1772365800.0);
INSERT INTO "sessions" VALUES('74952d30-0b7d-4725-bbd6-94d6280c8fcb',6,1772365800.0);
CREATE TABLE signals (
    id INTEGER PRIMARY KEY, session TEXT NOT NULL, at REAL NOT NULL, queued_at REAL NOT NULL,
    awaits_rules INTEGER NOT NULL, awaits_model INTEGER NOT NULL, body TEXT NOT NULL
);
INSERT INTO "signals" VALUES(1,'12399c5c-509c-4450-8bc1-43cf16f0e948',1772365800.0,1772366400.0,0,1,'{"kind":"opening","text":"Fix the basket","source":"claude"}');
INSERT INTO "signals" VALUES(2,'12399c5c-509c-4450-8bc1-43cf16f0e948',1772365800.0,1772366400.0,0,1,'{"kind":"failure","text":"Exit code 127\nbash: scripts/run-tests.sh: No such file or directory","tool":"Bash","target":"scripts/run-tests.sh","cwd":"@HOME@/api","source":"claude"}');
INSERT INTO "signals" VALUES(3,'12399c5c-509c-4450-8bc1-43cf16f0e948',1772365800.0,1772366400.0,0,1,'{"kind":"prompt","text":"Thanks","source":"claude"}');
INSERT INTO "signals" VALUES(4,'24ec8504-c0ef-4127-9589-a466ce9e1cd3',1772365800.0,1772366400.0,0,1,'{"kind":"opening","text":"Fix the basket","source":"claude"}');
INSERT INTO "signals" VALUES(5,'24ec8504-c0ef-4127-9589-a466ce9e1cd3',1772365800.0,1772366400.0,0,1,'{"kind":"failure","text":"Exit code 127\nbash: scripts/run-tests.sh: No such file or directory","tool":"Bash","target":"scripts/run-tests.sh","cwd":"@HOME@/api","source":"claude"}');
INSERT INTO "signals" VALUES(6,'24ec8504-c0ef-4127-9589-a466ce9e1cd3',1772365800.0,1772366400.0,0,1,'{"kind":"prompt","text":"Thanks","source":"claude"}');
INSERT INTO "signals" VALUES(7,'74952d30-0b7d-4725-bbd6-94d6280c8fcb',1772365800.0,1772366400.0,0,1,'{"kind":"opening","text":"Fix the basket","source":"claude"}');
INSERT INTO "signals" VALUES(8,'74952d30-0b7d-4725-bbd6-94d6280c8fcb',1772365800.0,1772366400.0,0,1,'{"kind":"failure","text":"Exit code 127\nbash: scripts/run-tests.sh: No such file or directory","tool":"Bash","target":"scripts/run-tests.sh","cwd":"@HOME@/api","source":"claude"}');
INSERT INTO "signals" VALUES(9,'74952d30-0b7d-4725-bbd6-94d6280c8fcb',1772365800.0,1772366400.0,0,1,'{"kind":"prompt","text":"Thanks","source":"claude"}');
CREATE TABLE tallies (
    day TEXT, session TEXT, calls INTEGER NOT NULL, errors INTEGER NOT NULL,
    PRIMARY KEY (day, session)
);
INSERT INTO "tallies" VALUES('2026-03-01','12399c5c-509c-4450-8bc1-43cf16f0e948',1,1);
INSERT INTO "tallies" VALUES('2026-03-01','24ec8504-c0ef-4127-9589-a466ce9e1cd3',1,1);
INSERT INTO "tallies" VALUES('2026-03-01','74952d30-0b7d-4725-bbd6-94d6280c8fcb',1,1);
CREATE INDEX signals_for_rules ON signals (session) WHERE awaits_rules;
CREATE INDEX signals_for_model ON signals (session) WHERE awaits_model;
CREATE INDEX signals_by_age ON signals (queued_at) WHERE NOT awaits_rules
;
COMMIT;
PRAGMA user_version = 3;
