BEGIN TRANSACTION;
CREATE TABLE actions (
    id TEXT PRIMARY KEY, root TEXT NOT NULL, at TEXT NOT NULL, state TEXT NOT NULL,
    body TEXT NOT NULL
);
INSERT INTO "actions" VALUES('ffb2f578','"session:cccccccc-3333-4333-8333-333333333333"','2026-03-01T12:00:00.000000+00:00','done','{"location": {"path": "@HOME@/api", "root": "session:cccccccc-3333-4333-8333-333333333333", "checkouts": []}, "kind": "session.paused", "session_id": "cccccccc-3333-4333-8333-333333333333", "target": "cccccccc-3333-4333-8333-333333333333", "subjects": ["cccccccc-3333-4333-8333-333333333333#pause"], "event": {"level": "info", "event": "session.paused", "reason": "requested", "message": "orders (cccccccc) is to be held; put the brake on", "account": "@HOME@/.claude", "program": "claude", "project": "@HOME@/api", "session_id": "cccccccc-3333-4333-8333-333333333333", "name": "orders", "pane": "night:@0.%1", "pid": @PID@, "held": false, "action_id": "ffb2f578", "dry_run": false, "command": "omcd unpause cccccccc"}, "change": "brake", "edits": [], "cancel_signal": null, "digest": 0, "marker": "@HOME@/.state/omcd/brake/@PID@.marker"}');
INSERT INTO "actions" VALUES('29298583','"@HOME@/api/.omc"','2026-03-01T12:00:00.000000+00:00','done','{"location": {"path": "@HOME@/api", "root": "@HOME@/api/.omc", "checkouts": ["@HOME@/api"]}, "kind": "agent.closed", "session_id": "aaaaaaaa-1111-4111-8111-111111111111", "target": "ghost", "subjects": ["@HOME@/api/.omc/state/sessions/aaaaaaaa-1111-4111-8111-111111111111/subagent-tracking-state.json#ghost"], "event": {"level": "warning", "event": "agent.closed", "reason": "timeout", "message": "executor ghost was silent for 30m 0s; closed its record", "account": "@HOME@/.claude", "project": "@HOME@/api", "session_id": "aaaaaaaa-1111-4111-8111-111111111111", "agent_id": "ghost", "agent_type": "executor", "silent_seconds": 1800, "status": "failed", "intervention": {"type": "timeout", "suggested_action": "kill", "auto_execute": true}, "path": "@HOME@/api/.omc/state/sessions/aaaaaaaa-1111-4111-8111-111111111111/subagent-tracking-state.json", "action_id": "29298583", "dry_run": false, "command": "omcd undo 29298583"}, "change": "close", "edits": [{"path": "@HOME@/api/.omc/state/sessions/aaaaaaaa-1111-4111-8111-111111111111/subagent-tracking-state.json", "identity": {"agent_id": "ghost", "started_at": "2026-03-01T11:30:00.000Z"}, "old": {"status": "running"}, "new": {"status": "failed", "completed_at": "2026-03-01T12:00:00.000Z", "duration_ms": 1800000, "output_summary": "Closed by omcd: timeout"}, "total": "total_failed", "old_totals": {"total_failed": 0}}], "cancel_signal": null, "digest": 0, "marker": null}');
INSERT INTO "actions" VALUES('e7ceb8e8','"@HOME@/api/.omc"','2026-03-01T12:00:00.000000+00:00','done','{"location": {"path": "@HOME@/api", "root": "@HOME@/api/.omc", "checkouts": ["@HOME@/api"]}, "kind": "mode.expired", "session_id": "old-session", "target": "ralph", "subjects": ["@HOME@/api/.omc/state/sessions/old-session/ralph-state.json"], "event": {"level": "warning", "event": "mode.expired", "reason": "timeout", "message": "ralph of session old-session was silent for 1h 30m; expired it", "project": "@HOME@/api", "session_id": "old-session", "mode": "ralph", "silent_seconds": 5400, "intervention": {"type": "timeout", "suggested_action": "kill", "auto_execute": true}, "path": "@HOME@/api/.omc/state/sessions/old-session/ralph-state.json", "action_id": "e7ceb8e8", "dry_run": false, "command": "omcd undo e7ceb8e8"}, "change": "deactivate", "edits": [{"path": "@HOME@/api/.omc/state/sessions/old-session/ralph-state.json", "identity": {"started_at": "2026-03-01T10:30:00.000Z", "session_id": "old-session"}, "old": {"active": true}, "new": {"active": false}, "total": null, "old_totals": {}}], "cancel_signal": null, "digest": 0, "marker": null}');
INSERT INTO "actions" VALUES('538ea71d','"@HOME@/api/.omc"','2026-03-01T12:00:00.000000+00:00','done','{"location": {"path": "@HOME@/api", "root": "@HOME@/api/.omc", "checkouts": ["@HOME@/api"]}, "kind": "mode.expired", "session_id": null, "target": "swarm", "subjects": ["@HOME@/api/.omc/state/swarm-active.marker"], "event": {"level": "warning", "event": "mode.expired", "reason": "timeout", "message": "swarm was silent for 1h 30m; moved 3 files to quarantine", "project": "@HOME@/api", "mode": "swarm", "silent_seconds": 5400, "intervention": {"type": "timeout", "suggested_action": "kill", "auto_execute": true}, "path": "@HOME@/api/.omc/state/swarm-active.marker", "action_id": "538ea71d", "dry_run": false, "command": "omcd undo 538ea71d"}, "change": "quarantine", "edits": [], "cancel_signal": null, "digest": 0, "marker": null}');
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
CREATE TABLE failing_endpoints (
    endpoint TEXT PRIMARY KEY, since TEXT NOT NULL, reason TEXT NOT NULL
);
CREATE TABLE inactive (
    root TEXT, session TEXT, signature INTEGER NOT NULL, silent_since REAL,
    PRIMARY KEY (root, session)
) WITHOUT ROWID
;
INSERT INTO "inactive" VALUES('"@HOME@/api/.omc"','old-session',4042576435135577875,1772361000.0);
CREATE TABLE incidents (
            id INTEGER PRIMARY KEY AUTOINCREMENT, scope TEXT NOT NULL, dry_run INTEGER NOT NULL,
            key TEXT NOT NULL, body TEXT NOT NULL, notification TEXT, ended_at TEXT,
            sent_to TEXT NOT NULL DEFAULT '', UNIQUE (scope, dry_run, key)
        );
INSERT INTO "incidents" VALUES(1,'"@HOME@/api/.omc"',0,'d4611bdab22659a31bd682498d5369cf30d1d12e73f8872529f32a3babeaddaf','{"event": "deadlock.detected", "subject": "@HOME@/api/.omc/state/team/demo#1,2,3", "paths": ["@HOME@/api/.omc/state/team/demo"], "urgency": "alarm", "occasion": "None", "opened_at": "2026-03-01T12:00:00+00:00", "opening": {"level": "error", "event": "deadlock.detected", "reason": "cycle", "message": "team demo: worker-1, worker-2, worker-3 wait on each other through tasks 1, 2, 3; the command drops task 3''s wait for 1", "project": "@HOME@/api", "team": "demo", "tasks": ["1", "2", "3"], "agents": ["worker-1", "worker-2", "worker-3"], "intervention": {"type": "deadlock", "suggested_action": "warn", "auto_execute": false}, "path": "@HOME@/api/.omc/state/team/demo", "command": "omc team api update-task --input ''{\"team_name\":\"demo\",\"task_id\":\"3\",\"blocked_by\":[]}'' --json", "dry_run": false}}','{"event": "deadlock.detected", "session_id": null, "written_at": "2026-03-01T12:00:00+00:00", "who": "api", "headline": "has a deadlocked team", "story": "team demo: worker-1, worker-2, worker-3 wait on each other through tasks 1, 2, 3", "advice": "the command drops task 3''s wait for 1", "place": "", "kind": "failure", "quotes": []}',NULL,'');
INSERT INTO "incidents" VALUES(2,'"session:dddddddd-4444-4444-8444-444444444444"',0,'9948ac75c554e206d8ccd3e47900e1e7b748a92eae282818ce987287bdb7fb86','{"event": "session.halted", "subject": "dddddddd-4444-4444-8444-444444444444#halt", "paths": ["@HOME@/.claude/projects/@SLUG@/dddddddd-4444-4444-8444-444444444444.jsonl"], "urgency": "alarm", "occasion": "2026-03-01 11:40:00+00:00", "opened_at": "2026-03-01T12:00:00+00:00", "opening": {"level": "warning", "event": "session.halted", "reason": "api_error", "message": "session dddddddd was stopped by an API error (HTTP 529) 20m 0s ago; it was headless and has exited, so run it again, or resume it; it comes back idle, and without its command-line flags", "account": "@HOME@/.claude", "program": "claude", "project": "@HOME@/api", "session_id": "dddddddd-4444-4444-8444-444444444444", "left_open": [], "status": 529, "path": "@HOME@/.claude/projects/@SLUG@/dddddddd-4444-4444-8444-444444444444.jsonl", "command": "cd @HOME@/api && claude --resume dddddddd-4444-4444-8444-444444444444", "dry_run": false}}','{"event": "session.halted", "session_id": "dddddddd-4444-4444-8444-444444444444", "written_at": "2026-03-01T12:00:00+00:00", "who": "api dddddddd", "headline": "has stopped on an error", "story": "was stopped by an API error (HTTP 529) 20m 0s ago", "advice": "it was headless and has exited, so run it again, or resume it; it comes back idle, and without its command-line flags", "place": "", "kind": "warning", "quotes": [["Task", "@HOME@/.claude/projects/@SLUG@/dddddddd-4444-4444-8444-444444444444.jsonl", 0, null], ["Last", "@HOME@/.claude/projects/@SLUG@/dddddddd-4444-4444-8444-444444444444.jsonl", 296, null]]}',NULL,'19cad24c15018a883a2acd90d1056ea9d4cee550c258f6e9ec5956b4aa236417 ');
CREATE TABLE mutes (session TEXT PRIMARY KEY, until TEXT);
INSERT INTO "mutes" VALUES('"cccccccc-3333-4333-8333-333333333333"','2026-03-01T14:00:00.000000+00:00');
CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "notes" VALUES('reflected','["@HOME@/api"]');
INSERT INTO "notes" VALUES('accounts','["@HOME@/.claude"]');
CREATE TABLE processes (
    place TEXT, pid INTEGER, identity TEXT, session TEXT NOT NULL, cwd TEXT NOT NULL,
    started_at TEXT, last_seen TEXT NOT NULL, is_gone INTEGER NOT NULL, name TEXT NOT NULL DEFAULT 'null', kind TEXT NOT NULL DEFAULT 'null', tmux TEXT NOT NULL DEFAULT 'null',
    PRIMARY KEY (place, pid, identity)
);
INSERT INTO "processes" VALUES('["@HOME@/.claude", "@MACHINE@", "@NAMESPACE@"]',@PID@,'@IDENTITY@','"cccccccc-3333-4333-8333-333333333333"','"@HOME@/api"','2026-03-01T11:50:00.000000+00:00','2026-03-01T12:00:00.000000+00:00',0,'"orders"','"terminal"','null');
CREATE TABLE quarantine (
    action_id TEXT REFERENCES actions ON DELETE CASCADE, path TEXT, mode INTEGER NOT NULL,
    mtime_ns INTEGER NOT NULL, content BLOB NOT NULL, PRIMARY KEY (action_id, path)
);
INSERT INTO "quarantine" VALUES('538ea71d','"@HOME@/api/.omc/state/swarm-active.marker"',420,1772361000000000000,X'7B0A202022737461727465644174223A2022323032362D30332D30315431303A33303A30302E3030305A220A7D');
INSERT INTO "quarantine" VALUES('538ea71d','"@HOME@/api/.omc/state/swarm-summary.json"',420,1772361000000000000,X'7B0A20202273657373696F6E5F6964223A20226974732D6F776E2D6964222C0A202022616374697665223A20747275652C0A202022757064617465645F6174223A2022323032362D30332D30315431303A33303A30302E3030305A220A7D');
INSERT INTO "quarantine" VALUES('538ea71d','"@HOME@/api/.omc/state/swarm.db"',420,1772361000000000000,X'53514C69746520666F726D6174203300FF');
CREATE TABLE reprieves (
    root TEXT, subject TEXT, at TEXT NOT NULL, activity TEXT NOT NULL, PRIMARY KEY (root, subject)
);
CREATE TABLE retries (endpoint TEXT PRIMARY KEY, attempts INTEGER NOT NULL, due_at TEXT NOT NULL);
CREATE INDEX actions_by_root ON actions (root, at);
CREATE INDEX actions_by_age ON actions (at);
CREATE INDEX actions_by_state ON actions (state);
CREATE INDEX actions_by_session ON actions (json_extract(body, '$.session_id'))
    WHERE json_valid(body);
CREATE INDEX lines ON actions (root, at)
    WHERE json_valid(body) AND json_extract(body, '$.change') = 'tell'
;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('incidents',2);
COMMIT;
PRAGMA user_version = 12;
