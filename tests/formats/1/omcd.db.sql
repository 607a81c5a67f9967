BEGIN TRANSACTION;
CREATE TABLE actions (
    id TEXT PRIMARY KEY, root TEXT NOT NULL, at TEXT NOT NULL, state TEXT NOT NULL,
    body TEXT NOT NULL
);
INSERT INTO "actions" VALUES('b4d1c0b6','"@HOME@/api/.omc"','2026-03-01T12:00:00.000000+00:00','done','{"location": {"path": "@HOME@/api", "root": "@HOME@/api/.omc", "checkouts": ["@HOME@/api"]}, "subjects": ["@HOME@/api/.omc/state/sessions/aaaaaaaa-1111-4111-8111-111111111111/subagent-tracking-state.json#ghost"], "event": {"level": "warning", "event": "agent.closed", "reason": "timeout", "message": "executor ghost was silent for 1h 39m; closed its record", "project": "@HOME@/api", "session_id": "aaaaaaaa-1111-4111-8111-111111111111", "agent_id": "ghost", "agent_type": "executor", "silent_seconds": 5940, "status": "failed", "intervention": {"type": "timeout", "suggested_action": "kill", "auto_execute": true}, "path": "@HOME@/api/.omc/state/sessions/aaaaaaaa-1111-4111-8111-111111111111/subagent-tracking-state.json", "action_id": "b4d1c0b6", "command": "omcd undo b4d1c0b6", "dry_run": false}, "edits": [{"path": "@HOME@/api/.omc/state/sessions/aaaaaaaa-1111-4111-8111-111111111111/subagent-tracking-state.json", "identity": {"agent_id": "ghost", "started_at": "2026-03-01T10:21:00.000Z"}, "old": {"status": "running"}, "new": {"status": "failed", "completed_at": "2026-03-01T12:00:00.000Z", "duration_ms": 5940000, "output_summary": "Closed by omcd: timeout"}, "total": "total_failed", "old_totals": {"total_failed": 0}}], "cancel_signal": null}');
INSERT INTO "actions" VALUES('00af9578','"@HOME@/api/.omc"','2026-03-01T12:00:00.000000+00:00','done','{"location": {"path": "@HOME@/api", "root": "@HOME@/api/.omc", "checkouts": ["@HOME@/api"]}, "subjects": ["@HOME@/api/.omc/state/sessions/aaaaaaaa-1111-4111-8111-111111111111/ralph-state.json"], "event": {"level": "warning", "event": "mode.expired", "reason": "timeout", "message": "ralph of session aaaaaaaa was silent for 1h 39m; expired it", "project": "@HOME@/api", "session_id": "aaaaaaaa-1111-4111-8111-111111111111", "mode": "ralph", "silent_seconds": 5940, "intervention": {"type": "timeout", "suggested_action": "kill", "auto_execute": true}, "path": "@HOME@/api/.omc/state/sessions/aaaaaaaa-1111-4111-8111-111111111111/ralph-state.json", "action_id": "00af9578", "command": "omcd undo 00af9578", "dry_run": false}, "edits": [{"path": "@HOME@/api/.omc/state/sessions/aaaaaaaa-1111-4111-8111-111111111111/ralph-state.json", "identity": {"started_at": "2026-03-01T10:21:00.000Z", "session_id": "aaaaaaaa-1111-4111-8111-111111111111"}, "old": {"active": true}, "new": {"active": false}, "total": null, "old_totals": {}}], "cancel_signal": null}');
INSERT INTO "actions" VALUES('f0ecfb12','"@HOME@/api/.omc"','2026-03-01T12:00:00.000000+00:00','undone','{"location": {"path": "@HOME@/api", "root": "@HOME@/api/.omc", "checkouts": ["@HOME@/api"]}, "subjects": ["@HOME@/api/.omc/state/sessions/bbbbbbbb-2222-4222-8222-222222222222/team-state.json"], "event": {"level": "warning", "event": "mode.expired", "reason": "timeout", "message": "team of session bbbbbbbb was silent for 1h 39m; expired it", "project": "@HOME@/api", "session_id": "bbbbbbbb-2222-4222-8222-222222222222", "mode": "team", "silent_seconds": 5940, "intervention": {"type": "timeout", "suggested_action": "kill", "auto_execute": true}, "path": "@HOME@/api/.omc/state/sessions/bbbbbbbb-2222-4222-8222-222222222222/team-state.json", "action_id": "f0ecfb12", "command": "omcd undo f0ecfb12", "dry_run": false}, "edits": [{"path": "@HOME@/api/.omc/state/sessions/bbbbbbbb-2222-4222-8222-222222222222/team-state.json", "identity": {"started_at": "2026-03-01T10:21:00.000Z", "session_id": "bbbbbbbb-2222-4222-8222-222222222222"}, "old": {"active": true}, "new": {"active": false}, "total": null, "old_totals": {}}], "cancel_signal": null}');
INSERT INTO "actions" VALUES('5de3e695','"@HOME@/api/.omc"','2026-03-01T12:00:00.000000+00:00','done','{"location": {"path": "@HOME@/api", "root": "@HOME@/api/.omc", "checkouts": ["@HOME@/api"]}, "subjects": ["@HOME@/api/.omc/state/swarm-active.marker"], "event": {"level": "warning", "event": "mode.expired", "reason": "timeout", "message": "swarm was silent for 1h 39m; moved 3 files to quarantine", "project": "@HOME@/api", "mode": "swarm", "silent_seconds": 5940, "intervention": {"type": "timeout", "suggested_action": "kill", "auto_execute": true}, "path": "@HOME@/api/.omc/state/swarm-active.marker", "action_id": "5de3e695", "command": "omcd undo 5de3e695", "dry_run": false}, "edits": [], "cancel_signal": null}');
CREATE TABLE baselines (
    root TEXT, subject TEXT, counter TEXT NOT NULL, at TEXT NOT NULL, PRIMARY KEY (root, subject)
);
CREATE TABLE incidents (
    root TEXT, dry_run INTEGER, key TEXT, body TEXT NOT NULL, PRIMARY KEY (root, dry_run, key)
);
CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE quarantine (
    action_id TEXT REFERENCES actions ON DELETE CASCADE, path TEXT, mode INTEGER NOT NULL,
    mtime_ns INTEGER NOT NULL, content BLOB NOT NULL, PRIMARY KEY (action_id, path)
);
INSERT INTO "quarantine" VALUES('5de3e695','"@HOME@/api/.omc/state/swarm-active.marker"',420,1772360460000000000,X'7B0A202022737461727465644174223A2022323032362D30332D30315431303A32313A30302E3030305A220A7D');
INSERT INTO "quarantine" VALUES('5de3e695','"@HOME@/api/.omc/state/swarm-summary.json"',420,1772360460000000000,X'7B0A20202273657373696F6E5F6964223A20226974732D6F776E2D6964222C0A202022616374697665223A20747275652C0A202022757064617465645F6174223A2022323032362D30332D30315431303A32313A30302E3030305A220A7D');
INSERT INTO "quarantine" VALUES('5de3e695','"@HOME@/api/.omc/state/swarm.db"',420,1772360460000000000,X'53514C69746520666F726D6174203300FF');
CREATE TABLE reprieves (
    root TEXT, subject TEXT, at TEXT NOT NULL, activity TEXT NOT NULL, PRIMARY KEY (root, subject)
);
INSERT INTO "reprieves" VALUES('"@HOME@/api/.omc"','"@HOME@/api/.omc/state/sessions/bbbbbbbb-2222-4222-8222-222222222222/team-state.json"','2026-03-01T12:00:00.000000+00:00','2026-03-01T10:21:00.000000+00:00');
CREATE INDEX actions_by_root ON actions (root, at);
CREATE INDEX actions_by_age ON actions (at);
CREATE INDEX actions_by_state ON actions (state);
COMMIT;
PRAGMA user_version = 1;
