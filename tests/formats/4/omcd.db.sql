BEGIN TRANSACTION;
CREATE TABLE actions (
    id TEXT PRIMARY KEY, root TEXT NOT NULL, at TEXT NOT NULL, state TEXT NOT NULL,
    body TEXT NOT NULL
);
INSERT INTO "actions" VALUES('19b28367','"session:cccccccc-3333-4333-8333-333333333333"','2026-03-01T12:00:00.000000+00:00','done','{"location": {"path": "@HOME@/api", "root": "session:cccccccc-3333-4333-8333-333333333333", "checkouts": []}, "kind": "session.paused", "session_id": "cccccccc-3333-4333-8333-333333333333", "target": "cccccccc-3333-4333-8333-333333333333", "subjects": ["cccccccc-3333-4333-8333-333333333333#pause"], "event": {"level": "info", "event": "session.paused", "reason": "requested", "message": "orders (cccccccc) is to be held; put the brake on", "project": "@HOME@/api", "session_id": "cccccccc-3333-4333-8333-333333333333", "name": "orders", "pid": @PID@, "action_id": "19b28367", "command": "omcd unpause cccccccc", "dry_run": false}, "edits": [], "cancel_signal": null, "marker": "@HOME@/.state/omcd/brake/@PID@.marker"}');
INSERT INTO "actions" VALUES('6b31c3d9','"@HOME@/api/.omc"','2026-03-01T12:00:00.000000+00:00','done','{"location": {"path": "@HOME@/api", "root": "@HOME@/api/.omc", "checkouts": ["@HOME@/api"]}, "kind": "agent.closed", "session_id": "aaaaaaaa-1111-4111-8111-111111111111", "target": "ghost", "subjects": ["@HOME@/api/.omc/state/sessions/aaaaaaaa-1111-4111-8111-111111111111/subagent-tracking-state.json#ghost"], "event": {"level": "warning", "event": "agent.closed", "reason": "timeout", "message": "executor ghost was silent for 1h 39m; closed its record", "project": "@HOME@/api", "session_id": "aaaaaaaa-1111-4111-8111-111111111111", "agent_id": "ghost", "agent_type": "executor", "silent_seconds": 5940, "status": "failed", "intervention": {"type": "timeout", "suggested_action": "kill", "auto_execute": true}, "path": "@HOME@/api/.omc/state/sessions/aaaaaaaa-1111-4111-8111-111111111111/subagent-tracking-state.json", "action_id": "6b31c3d9", "command": "omcd undo 6b31c3d9", "dry_run": false}, "edits": [{"path": "@HOME@/api/.omc/state/sessions/aaaaaaaa-1111-4111-8111-111111111111/subagent-tracking-state.json", "identity": {"agent_id": "ghost", "started_at": "2026-03-01T10:21:00.000Z"}, "old": {"status": "running"}, "new": {"status": "failed", "completed_at": "2026-03-01T12:00:00.000Z", "duration_ms": 5940000, "output_summary": "Closed by omcd: timeout"}, "total": "total_failed", "old_totals": {"total_failed": 0}}], "cancel_signal": null, "marker": null}');
INSERT INTO "actions" VALUES('37f29cda','"@HOME@/api/.omc"','2026-03-01T12:00:00.000000+00:00','done','{"location": {"path": "@HOME@/api", "root": "@HOME@/api/.omc", "checkouts": ["@HOME@/api"]}, "kind": "mode.expired", "session_id": "aaaaaaaa-1111-4111-8111-111111111111", "target": "ralph", "subjects": ["@HOME@/api/.omc/state/sessions/aaaaaaaa-1111-4111-8111-111111111111/ralph-state.json"], "event": {"level": "warning", "event": "mode.expired", "reason": "timeout", "message": "ralph of session aaaaaaaa was silent for 1h 39m; expired it", "project": "@HOME@/api", "session_id": "aaaaaaaa-1111-4111-8111-111111111111", "mode": "ralph", "silent_seconds": 5940, "intervention": {"type": "timeout", "suggested_action": "kill", "auto_execute": true}, "path": "@HOME@/api/.omc/state/sessions/aaaaaaaa-1111-4111-8111-111111111111/ralph-state.json", "action_id": "37f29cda", "command": "omcd undo 37f29cda", "dry_run": false}, "edits": [{"path": "@HOME@/api/.omc/state/sessions/aaaaaaaa-1111-4111-8111-111111111111/ralph-state.json", "identity": {"started_at": "2026-03-01T10:21:00.000Z", "session_id": "aaaaaaaa-1111-4111-8111-111111111111"}, "old": {"active": true}, "new": {"active": false}, "total": null, "old_totals": {}}], "cancel_signal": null, "marker": null}');
INSERT INTO "actions" VALUES('82ae8f9b','"@HOME@/api/.omc"','2026-03-01T12:00:00.000000+00:00','done','{"location": {"path": "@HOME@/api", "root": "@HOME@/api/.omc", "checkouts": ["@HOME@/api"]}, "kind": "mode.expired", "session_id": null, "target": "swarm", "subjects": ["@HOME@/api/.omc/state/swarm-active.marker"], "event": {"level": "warning", "event": "mode.expired", "reason": "timeout", "message": "swarm was silent for 1h 39m; moved 3 files to quarantine", "project": "@HOME@/api", "mode": "swarm", "silent_seconds": 5940, "intervention": {"type": "timeout", "suggested_action": "kill", "auto_execute": true}, "path": "@HOME@/api/.omc/state/swarm-active.marker", "action_id": "82ae8f9b", "command": "omcd undo 82ae8f9b", "dry_run": false}, "edits": [], "cancel_signal": null, "marker": null}');
CREATE TABLE baselines (
    root TEXT, subject TEXT, counter TEXT NOT NULL, at TEXT NOT NULL, PRIMARY KEY (root, subject)
);
CREATE TABLE evidence (
    scope TEXT, key TEXT, path TEXT NOT NULL, size INTEGER NOT NULL, lost_at TEXT,
    PRIMARY KEY (scope, key)
);
INSERT INTO "evidence" VALUES('""','"@HOME@/.claude"','"@HOME@/.claude"',0,NULL);
INSERT INTO "evidence" VALUES('""','"@HOME@/.claude/sessions"','"@HOME@/.claude/sessions"',0,NULL);
INSERT INTO "evidence" VALUES('""','"@HOME@/.claude/projects"','"@HOME@/.claude/projects"',0,NULL);
INSERT INTO "evidence" VALUES('"@HOME@/api/.omc"','"session aaaaaaaa-1111-4111-8111-111111111111"','"@HOME@/.claude/projects/@SLUG@/aaaaaaaa-1111-4111-8111-111111111111.jsonl"',0,NULL);
CREATE TABLE failing_endpoints (
    endpoint TEXT PRIMARY KEY, since TEXT NOT NULL, reason TEXT NOT NULL
);
CREATE TABLE incidents (
    scope TEXT, dry_run INTEGER, key TEXT, body TEXT NOT NULL, PRIMARY KEY (scope, dry_run, key)
);
INSERT INTO "incidents" VALUES('"@HOME@/api/.omc"',0,'0decec4720818941a71aac389c5f0c74b7d1692a2f042efef564fb978719b7d5','{"event": "deadlock.detected", "subject": "@HOME@/api/.omc/state/team/demo#1,2,3", "paths": ["@HOME@/api/.omc/state/team/demo"], "needs_person": true, "opening": {"level": "error", "event": "deadlock.detected", "reason": "cycle", "message": "team demo: worker-1, worker-2, worker-3 wait on each other through tasks 1, 2, 3; the command drops task 3''s wait for 1", "project": "@HOME@/api", "team": "demo", "tasks": ["1", "2", "3"], "agents": ["worker-1", "worker-2", "worker-3"], "intervention": {"type": "deadlock", "suggested_action": "warn", "auto_execute": false}, "path": "@HOME@/api/.omc/state/team/demo", "command": "omc team api update-task --input ''{\"team_name\":\"demo\",\"task_id\":\"3\",\"blocked_by\":[]}'' --json", "dry_run": false}}');
CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "notes" VALUES('reflected','["@HOME@/api"]');
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT, endpoint TEXT NOT NULL, incident TEXT NOT NULL,
    body TEXT NOT NULL, written_at TEXT NOT NULL, attempts INTEGER NOT NULL, due_at TEXT NOT NULL
);
CREATE TABLE processes (
    place TEXT, pid INTEGER, identity TEXT, session TEXT NOT NULL, cwd TEXT NOT NULL,
    started_at TEXT, last_seen TEXT NOT NULL, is_gone INTEGER NOT NULL,
    PRIMARY KEY (place, pid, identity)
);
INSERT INTO "processes" VALUES('["@HOME@/.claude", "@MACHINE@", "@NAMESPACE@"]',@PID@,'@IDENTITY@','"cccccccc-3333-4333-8333-333333333333"','"@HOME@/api"','2026-03-01T11:55:00.000000+00:00','2026-03-01T12:00:00.000000+00:00',0);
CREATE TABLE quarantine (
    action_id TEXT REFERENCES actions ON DELETE CASCADE, path TEXT, mode INTEGER NOT NULL,
    mtime_ns INTEGER NOT NULL, content BLOB NOT NULL, PRIMARY KEY (action_id, path)
);
INSERT INTO "quarantine" VALUES('82ae8f9b','"@HOME@/api/.omc/state/swarm-active.marker"',420,1772360460000000000,X'7B0A202022737461727465644174223A2022323032362D30332D30315431303A32313A30302E3030305A220A7D');
INSERT INTO "quarantine" VALUES('82ae8f9b','"@HOME@/api/.omc/state/swarm-summary.json"',420,1772360460000000000,X'7B0A20202273657373696F6E5F6964223A20226974732D6F776E2D6964222C0A202022616374697665223A20747275652C0A202022757064617465645F6174223A2022323032362D30332D30315431303A32313A30302E3030305A220A7D');
INSERT INTO "quarantine" VALUES('82ae8f9b','"@HOME@/api/.omc/state/swarm.db"',420,1772360460000000000,X'53514C69746520666F726D6174203300FF');
CREATE TABLE reprieves (
    root TEXT, subject TEXT, at TEXT NOT NULL, activity TEXT NOT NULL, PRIMARY KEY (root, subject)
);
CREATE INDEX actions_by_root ON actions (root, at);
CREATE INDEX actions_by_age ON actions (at);
CREATE INDEX actions_by_state ON actions (state);
CREATE INDEX actions_by_session ON actions (json_extract(body, '$.session_id'))
    WHERE json_valid(body);
DELETE FROM "sqlite_sequence";
COMMIT;
PRAGMA user_version = 4;
