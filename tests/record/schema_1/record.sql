-- A record as release 0.1.0 wrote it, with the project's path taken out.
BEGIN TRANSACTION;
CREATE TABLE errands (
    id INTEGER PRIMARY KEY, loop INTEGER NOT NULL, notice INTEGER NOT NULL, kind TEXT NOT NULL);
INSERT INTO "errands" VALUES(1,1,8,'toast');
INSERT INTO "errands" VALUES(2,1,8,'line');
INSERT INTO "errands" VALUES(3,2,9,'toast');
INSERT INTO "errands" VALUES(4,2,10,'toast');
INSERT INTO "errands" VALUES(5,2,10,'line');
INSERT INTO "errands" VALUES(6,2,11,'toast');
INSERT INTO "errands" VALUES(7,2,11,'line');
INSERT INTO "errands" VALUES(8,3,15,'tick');
INSERT INTO "errands" VALUES(9,3,17,'toast');
INSERT INTO "errands" VALUES(10,3,18,'toast');
INSERT INTO "errands" VALUES(11,3,18,'line');
CREATE TABLE listeners (
    pid INTEGER PRIMARY KEY, started REAL NOT NULL, seat TEXT NOT NULL);
CREATE TABLE loops (
    id INTEGER PRIMARY KEY, root TEXT NOT NULL, ended INTEGER NOT NULL, entry TEXT NOT NULL);
INSERT INTO "loops" VALUES(1,'{project}',1,'{"id": 1, "root": "{project}", "file": ".opencode/auto-loop.local.md", "seat": {"host": {"pid": 22250, "started": 1798761656.39}, "directory": "{project}"}, "loop": {"task": "Write the docs", "session": "ses_done", "active": false, "iteration": 1, "max_iterations": 25, "debounce_ms": 0, "ralph": false, "forever": false, "max_tokens": null, "max_cost": null, "stall": 3, "poll": 3, "permissions": "ask", "notify": "", "checks": [{"command": "test -f verify.sh", "script": "", "args": [], "file": "", "contains": null, "sha256": null, "equals": null, "review": false}], "pins": [], "until_green": false, "test_guard": true, "judge": true, "judge_model": "", "fresh": false, "images": null, "display": "panel,footer,notices", "check_timeout": 600, "max_duration": null, "ask_timeout": 1800, "silence": 1800, "backoff": 30, "reason": "done", "completed": ["Outline"], "next_steps": [], "notes": []}, "text": "---\nactive: true\niteration: 1\nmaxIterations: 25\nsessionId: ses_done\ndebounceMs: 0\nchecks:\n  - \"test -f verify.sh\"\njudge: true\nrevision: 3\n---\n\nWrite the docs\n\n## Completed\n- [x] Outline\n\n## Next Steps\n", "revision": 3, "token": "477d018fa60e9dbd6cb43fc89ba7ce2f", "allowances": {"max_iterations": 25, "debounce_ms": 0, "ralph": false, "forever": false, "max_tokens": null, "max_cost": null, "max_duration": null, "stall": 3, "poll": 3, "permissions": "ask", "notify": "", "checks": [{"command": "test -f verify.sh", "script": "", "args": [], "file": "", "contains": null, "sha256": null, "equals": null, "review": false}], "pins": [], "check_timeout": 600, "until_green": false, "test_guard": true, "judge": true, "judge_model": "", "fresh": false, "images": null, "display": "panel,footer,notices", "ask_timeout": 1800, "silence": 1800, "backoff": 30}, "sources": {"max_iterations": "default", "debounce_ms": "loop", "ralph": "default", "forever": "default", "max_tokens": "default", "max_cost": "default", "max_duration": "default", "stall": "default", "poll": "default", "permissions": "default", "notify": "default", "checks": "loop", "pins": "default", "check_timeout": "default", "until_green": "default", "test_guard": "default", "judge": "loop", "judge_model": "default", "fresh": "default", "images": "default", "display": "default", "ask_timeout": "default", "silence": "default", "backoff": "default"}, "lock": {"permissions": "ask", "notify": "", "checks": [{"command": "test -f verify.sh", "script": "", "args": [], "file": "", "contains": null, "sha256": null, "equals": null, "review": false}], "pins": [], "until_green": false, "test_guard": true, "judge": true, "judge_model": ""}, "detail": "The agent promised DONE. 1 check passed. The judge: All there.", "problem": "", "reminded": false, "ended": true, "on_persons_word": false, "replaces": 0, "may_return": false, "phase": "stopped", "cursor": "turn1", "why": null, "nudge": null, "unconfirmed": null, "tries": 1, "sent_at": 1906545600.0, "first_turn": false, "started_planning": false, "replies_saved": ["b06bb852b95a98dfbd1e10130699b7f29b3deb35c8dcfd07c41ba2cf8834af08", "930d8be257dc14fff002567ba7c13eaf3df451de61e8f2c8bf79f0afd211201f"], "own_steps": [], "shown": {"task": "55aafd7b915a9109706d4ebfdc4991206b4cd32507cfa284abacbbc5f9883b49", "notes": [], "steps": []}, "recap": "", "todos": [], "awaits_session": false, "has_moved": false, "run_host": "", "run_agent": "", "run_model": "", "outset": {"at": 1798761660.1305702, "commit": "", "deleted": []}, "changes": {"count": 0, "names": []}, "delay": null, "awaited_prompt": "", "prompt_until": 0, "jobs": [], "jobs_until": 0, "outwaited": [], "usage": {"input": 100, "output": 10, "reasoning": 0, "cache_read": 0, "cache_write": 0, "cost": 0.5, "requests": 1, "estimated": 0}, "unpriced": false, "started_at": 1906545600.0, "touched_at": 1906545600.0, "active_seconds": 0.0, "active_since": 0, "spent_at_send": {"max_tokens": 110, "max_cost": 0.5, "max_duration": 0.0}, "streaks": {"stalled": 0, "repeating": 0, "polling": 0, "said": "cf4d8e92eadecb46291dfac50a3084e4345c465201e5d4634089c7f14e703376", "results": "31ddcada1d7c1fc1613304acb1fa93dd118bc955ad0081db064236cddab6fb64"}, "retries": 0, "compactions": 0, "refused_prompt": "", "broke_silence_at": 0, "goal": "", "pinned": [], "changed_pins": "", "baseline": [{"check": {"command": "test -f verify.sh", "script": "", "args": [], "file": "", "contains": null, "sha256": null, "equals": null, "review": false}, "failure": "", "output": "", "is_missing": false, "gist": ""}], "has_test_copy": true, "evidence": {"results": [{"check": {"command": "test -f verify.sh", "script": "", "args": [], "file": "", "contains": null, "sha256": null, "equals": null, "review": false}, "failure": "", "output": "", "is_missing": false, "gist": ""}], "changed_pins": "", "findings": [], "ruling": {"verdict": "done", "reason": "All there."}}, "evidence_for": "2c55beefae47c9e2d88b29b6ad525ed3bf5df5797bc2be81ee67cddb75a7585f", "results": [{"check": {"command": "test -f verify.sh", "script": "", "args": [], "file": "", "contains": null, "sha256": null, "equals": null, "review": false}, "failure": "", "output": "", "is_missing": false, "gist": ""}], "ruling": {"verdict": "done", "reason": "All there."}, "weakened": [], "accepted_findings": [], "judge_refusals": 0, "judge_failures": 0, "judge_retries": 0, "agent_wrote_at": 0, "loosened": {}, "disputed": {}}');
INSERT INTO "loops" VALUES(2,'{project}',0,'{"id": 2, "root": "{project}", "file": ".opencode/auto-loop.ses_waiting.local.md", "seat": {"host": {"pid": 22250, "started": 1798761656.39}, "directory": "{project}"}, "loop": {"task": "Translate it", "session": "ses_waiting", "active": false, "iteration": 0, "max_iterations": 25, "debounce_ms": 0, "ralph": false, "forever": false, "max_tokens": null, "max_cost": null, "stall": 3, "poll": 3, "permissions": "ask", "notify": "", "checks": [], "pins": [], "until_green": false, "test_guard": true, "judge": false, "judge_model": "", "fresh": true, "images": null, "display": "panel,footer,notices", "check_timeout": 600, "max_duration": null, "ask_timeout": 1800, "silence": 1800, "backoff": 30, "reason": "paused", "completed": [], "next_steps": [], "notes": []}, "text": "---\nactive: false\niteration: 0\nmaxIterations: 25\nsessionId: ses_waiting\ndebounceMs: 0\nfresh: true\nrevision: 2\nreason: paused\n---\n\nTranslate it\n\n## Completed\n\n## Next Steps\n", "revision": 2, "token": "106aeeb9026dfeeb55eedc2b6d8095cd", "allowances": {"max_iterations": 25, "debounce_ms": 0, "ralph": false, "forever": false, "max_tokens": null, "max_cost": null, "max_duration": null, "stall": 3, "poll": 3, "permissions": "ask", "notify": "", "checks": [], "pins": [], "check_timeout": 600, "until_green": false, "test_guard": true, "judge": false, "judge_model": "", "fresh": true, "images": null, "display": "panel,footer,notices", "ask_timeout": 1800, "silence": 1800, "backoff": 30}, "sources": {"max_iterations": "default", "debounce_ms": "loop", "ralph": "default", "forever": "default", "max_tokens": "default", "max_cost": "default", "max_duration": "default", "stall": "default", "poll": "default", "permissions": "default", "notify": "default", "checks": "default", "pins": "default", "check_timeout": "default", "until_green": "default", "test_guard": "default", "judge": "default", "judge_model": "default", "fresh": "loop", "images": "default", "display": "default", "ask_timeout": "default", "silence": "default", "backoff": "default"}, "lock": {"permissions": "ask", "notify": "", "checks": [], "pins": [], "until_green": false, "test_guard": true, "judge": false, "judge_model": ""}, "detail": "", "problem": "", "reminded": false, "ended": false, "on_persons_word": false, "replaces": 0, "may_return": false, "phase": "stopped", "cursor": "turn2", "why": "retry", "nudge": null, "unconfirmed": null, "tries": 1, "sent_at": 1906545600.0, "first_turn": true, "started_planning": false, "replies_saved": ["ed4a1a1f540466ba7bb89302eb171eab6c05a329824a5435d23c33eb23a06b40"], "own_steps": [], "shown": {"task": "c98e2cb99bcb40fa9da70bcd15fdbb0e081de84b32d8a272c3f911aabdf6e62d", "notes": [], "steps": []}, "recap": "", "todos": [], "awaits_session": false, "has_moved": false, "run_host": "claude", "run_agent": "", "run_model": "opus", "outset": {"at": 1798761660.6950374, "commit": "", "deleted": []}, "changes": null, "delay": null, "awaited_prompt": "", "prompt_until": 0, "jobs": [], "jobs_until": 0, "outwaited": [], "usage": {"input": 0, "output": 0, "reasoning": 0, "cache_read": 0, "cache_write": 0, "cost": 0, "requests": 0, "estimated": 0}, "unpriced": false, "started_at": 1906545600.0, "touched_at": 1906545600.0, "active_seconds": 0.0, "active_since": 0, "spent_at_send": {"max_tokens": 0, "max_cost": 0, "max_duration": 0.0}, "streaks": {"stalled": 0, "repeating": 0, "polling": 0, "said": "", "results": ""}, "retries": 1, "compactions": 0, "refused_prompt": "", "broke_silence_at": 0, "goal": "", "pinned": [], "changed_pins": "", "baseline": null, "has_test_copy": null, "evidence": {"results": null, "changed_pins": "", "findings": [], "ruling": null}, "evidence_for": "6a3beb185362587d5021aad4a13a1cfd197dc3e368de7a5bbcaeb1aee7e3f83a", "results": [], "ruling": null, "weakened": [], "accepted_findings": [], "judge_refusals": 0, "judge_failures": 0, "judge_retries": 0, "agent_wrote_at": 0, "loosened": {}, "disputed": {}}');
INSERT INTO "loops" VALUES(3,'{project}',0,'{"id": 3, "root": "{project}", "file": ".opencode/auto-loop.local.md", "seat": {"host": {"pid": 22250, "started": 1798761656.39}, "directory": "{project}"}, "loop": {"task": "Fix the sum", "session": "ses_paused", "active": false, "iteration": 1, "max_iterations": 25, "debounce_ms": 0, "ralph": false, "forever": false, "max_tokens": null, "max_cost": 5.0, "stall": 3, "poll": 3, "permissions": "deny", "notify": "", "checks": [{"command": "sh verify.sh", "script": "", "args": [], "file": "", "contains": null, "sha256": null, "equals": null, "review": false}], "pins": ["data"], "until_green": false, "test_guard": true, "judge": false, "judge_model": "", "fresh": false, "images": null, "display": "panel,footer,notices", "check_timeout": 600, "max_duration": null, "ask_timeout": 1800, "silence": 1800, "backoff": 30, "reason": "paused", "completed": ["Read the code"], "next_steps": ["Add a changelog line"], "notes": []}, "text": "---\nactive: false\niteration: 1\nmaxIterations: 25\nsessionId: ses_paused\ndebounceMs: 0\nmaxCost: 5\npermissions: deny\nchecks:\n  - \"sh verify.sh\"\npins:\n  - data\nrevision: 4\nreason: paused\n---\n\nFix the sum\n\n## Completed\n- [x] Read the code\n\n## Next Steps\n- [ ] Add a changelog line\n", "revision": 4, "token": "cd6aabc4741c342537d92bec6c83a661", "allowances": {"max_iterations": 25, "debounce_ms": 0, "ralph": false, "forever": false, "max_tokens": null, "max_cost": 5.0, "max_duration": null, "stall": 3, "poll": 3, "permissions": "deny", "notify": "", "checks": [{"command": "sh verify.sh", "script": "", "args": [], "file": "", "contains": null, "sha256": null, "equals": null, "review": false}], "pins": ["data"], "check_timeout": 600, "until_green": false, "test_guard": true, "judge": false, "judge_model": "", "fresh": false, "images": null, "display": "panel,footer,notices", "ask_timeout": 1800, "silence": 1800, "backoff": 30}, "sources": {"max_iterations": "default", "debounce_ms": "loop", "ralph": "default", "forever": "default", "max_tokens": "default", "max_cost": "loop", "max_duration": "default", "stall": "default", "poll": "default", "permissions": "loop", "notify": "default", "checks": "loop", "pins": "loop", "check_timeout": "default", "until_green": "default", "test_guard": "default", "judge": "default", "judge_model": "default", "fresh": "default", "images": "default", "display": "default", "ask_timeout": "default", "silence": "default", "backoff": "default"}, "lock": {"permissions": "deny", "notify": "", "checks": [{"command": "sh verify.sh", "script": "", "args": [], "file": "", "contains": null, "sha256": null, "equals": null, "review": false}], "pins": ["data"], "until_green": false, "test_guard": true, "judge": false, "judge_model": ""}, "detail": "", "problem": "", "reminded": false, "ended": false, "on_persons_word": false, "replaces": 0, "may_return": false, "phase": "stopped", "cursor": "turn4", "why": "check-failed", "nudge": null, "unconfirmed": null, "tries": 1, "sent_at": 1906545600.0, "first_turn": false, "started_planning": false, "replies_saved": ["1ecdf92ec7e95aabbdbb92b113d766dd5d58048f5ded16f22d97bf97317397ce"], "own_steps": ["Add a changelog line"], "shown": {"task": "09852a6c1fe6ce9f6164dd8c37c757ea6e6125c006579543fdedfaa7a5252f17", "notes": [], "steps": []}, "recap": "", "todos": [], "awaits_session": false, "has_moved": false, "run_host": "", "run_agent": "", "run_model": "", "outset": {"at": 1798761660.8149858, "commit": "", "deleted": []}, "changes": null, "delay": null, "awaited_prompt": "", "prompt_until": 0, "jobs": [], "jobs_until": 0, "outwaited": [], "usage": {"input": 200, "output": 20, "reasoning": 0, "cache_read": 0, "cache_write": 0, "cost": 1.25, "requests": 1, "estimated": 0}, "unpriced": false, "started_at": 1906545600.0, "touched_at": 1906545600.0, "active_seconds": 0.0, "active_since": 0, "spent_at_send": {"max_tokens": 220, "max_cost": 1.25, "max_duration": 0.0}, "streaks": {"stalled": 0, "repeating": 0, "polling": 0, "said": "01ee2b6b147e0d45573392e039da6673eea91119f580624bf4397de0d68000d5", "results": "e8230ace9f0554c09f639f7a596544b0277f9345d9c2a486d6607bf01c25927e"}, "retries": 0, "compactions": 0, "refused_prompt": "", "broke_silence_at": 0, "goal": "", "pinned": ["data", "verify.sh"], "changed_pins": "", "baseline": [{"check": {"command": "sh verify.sh", "script": "", "args": [], "file": "", "contains": null, "sha256": null, "equals": null, "review": false}, "failure": "exit 1", "output": "", "is_missing": false, "gist": ""}], "has_test_copy": true, "evidence": {"results": null, "changed_pins": "", "findings": [], "ruling": null}, "evidence_for": "bfb1b44536b3239ce5273165c4638da3572b0113f460acfc6b807b13d55ab950", "results": [{"check": {"command": "sh verify.sh", "script": "", "args": [], "file": "", "contains": null, "sha256": null, "equals": null, "review": false}, "failure": "exit 1", "output": "", "is_missing": false, "gist": ""}], "ruling": null, "weakened": [], "accepted_findings": [], "judge_refusals": 0, "judge_failures": 0, "judge_retries": 0, "agent_wrote_at": 0, "loosened": {}, "disputed": {}}');
CREATE TABLE notices (
    id INTEGER PRIMARY KEY, root TEXT NOT NULL, session TEXT NOT NULL, loop INTEGER,
    at REAL NOT NULL, level TEXT NOT NULL, text TEXT NOT NULL);
INSERT INTO "notices" VALUES(1,'{project}','ses_done',1,1.7987616601402375698e+09,'info','Started "Write the docs" (max 25, debounce 0 ms, check `test -f verify.sh`, judge). State: .opencode/auto-loop.local.md');
INSERT INTO "notices" VALUES(2,'{project}','ses_done',1,1.79876166017753767972e+09,'info','Running the checks before the first turn: test -f verify.sh. To stop: /auto-loop pause');
INSERT INTO "notices" VALUES(3,'{project}','ses_done',1,1.79876166040308856962e+09,'info','Baseline: 1/1 passing');
INSERT INTO "notices" VALUES(4,'{project}','ses_done',1,1.79876166052473163603e+09,'info','Asking the judge: the session''s model. To stop: /auto-loop pause');
INSERT INTO "notices" VALUES(5,'{project}','ses_done',1,1.79876166054954671862e+09,'info','Iteration 1/25 (judge continue: No index yet.)');
INSERT INTO "notices" VALUES(6,'{project}','ses_done',1,1.79876166056882119182e+09,'info','Running the checks: test -f verify.sh. To stop: /auto-loop pause');
INSERT INTO "notices" VALUES(7,'{project}','ses_done',1,1.7987616606387908459e+09,'info','Asking the judge: the session''s model. To stop: /auto-loop pause');
INSERT INTO "notices" VALUES(8,'{project}','ses_done',1,1.79876166066759037975e+09,'success','Done at iteration 1/25. The agent promised DONE. 1 check passed. The judge: All there.');
INSERT INTO "notices" VALUES(9,'{project}','ses_waiting',2,1.79876166070900058747e+09,'info','Started "Translate it" (max 25, debounce 0 ms, fresh). State: .opencode/auto-loop.local.md
A message lasts for one iteration. For one that stays: /auto-loop resume "note"');
INSERT INTO "notices" VALUES(10,'{project}','ses_waiting',2,1.79876166078392529489e+09,'warning','Waiting until 12:00:30 to try again: Down (HTTP 503). To stop: /auto-loop pause');
INSERT INTO "notices" VALUES(11,'{project}','ses_waiting',2,1.79876166079432129856e+09,'info','Paused at iteration 0/25. To go on: /auto-loop resume');
INSERT INTO "notices" VALUES(12,'{project}','ses_paused',3,1.79876166082219767568e+09,'info','Started "Fix the sum" (max 25, debounce 0 ms, cost 5, permissions deny, check `sh verify.sh`, pin data). State: .opencode/auto-loop.local.md
Pinned: data (1 file), verify.sh');
INSERT INTO "notices" VALUES(13,'{project}','ses_paused',3,1.79876166084286093715e+09,'info','Running the checks before the first turn: sh verify.sh. To stop: /auto-loop pause');
INSERT INTO "notices" VALUES(14,'{project}','ses_paused',3,1.79876166089130592345e+09,'info','Baseline: 0/1 passing, sh verify.sh: exit 1');
INSERT INTO "notices" VALUES(15,'{project}','ses_paused',3,1.79876166092168354986e+09,'info','Running the checks: sh verify.sh. To stop: /auto-loop pause');
INSERT INTO "notices" VALUES(16,'{project}','ses_paused',3,1.79876166101049327853e+09,'info','Iteration 1/25 (DONE refused; checks 0/1 passing, sh verify.sh: exit 1)');
INSERT INTO "notices" VALUES(17,'{project}','ses_paused',3,1.79876166104457163811e+09,'info','Saw your edit. The agent gets it with the next continuation.');
INSERT INTO "notices" VALUES(18,'{project}','ses_paused',3,1.79876166105622506139e+09,'info','Paused at iteration 1/25. To go on: /auto-loop resume');
CREATE TABLE pins (loop INTEGER PRIMARY KEY, hashes TEXT NOT NULL);
INSERT INTO "pins" VALUES(2,'{}');
INSERT INTO "pins" VALUES(3,'{"data": {"data/golden.txt": "1121cfccd5913f0a63fec40a6ffd44ea64f9dc135c66634ba001d10bcf4302a2"}, "verify.sh": {"verify.sh": "9e9eaec6ea5622eb33a651fc81f3bcb1f824b72c8c346674bf2fb0a94766ddbc"}}');
CREATE TABLE requests (loop INTEGER NOT NULL, request TEXT NOT NULL, PRIMARY KEY (loop, request));
INSERT INTO "requests" VALUES(3,'r2');
CREATE TABLE session_settings (session TEXT PRIMARY KEY, at REAL NOT NULL, settings TEXT NOT NULL);
INSERT INTO "session_settings" VALUES('ses_next',1906545600.0,'{"max_iterations": 7}');
CREATE TABLE turns (
    loop INTEGER NOT NULL, turn TEXT NOT NULL, at REAL NOT NULL, account TEXT NOT NULL,
    PRIMARY KEY (loop, turn));
INSERT INTO "turns" VALUES(1,'turn0',1906545600.0,'{"iteration": 0, "ending": "finished", "toolCalls": 1, "changedFiles": true, "promise": null, "replyEnd": "## Completed - [x] Outline", "tokens": 110, "cost": 0.5, "rule": "continue", "evidence": ["no promise", "judge continue: No index yet."]}');
INSERT INTO "turns" VALUES(1,'turn1',1906545600.0,'{"iteration": 1, "ending": "finished", "toolCalls": 1, "changedFiles": true, "promise": "done", "replyEnd": "<promise>DONE</promise>", "tokens": 0, "cost": 0.0, "rule": "done", "evidence": ["The agent promised DONE. 1 check passed. The judge: All there.", "checks 1/1 passing", "judge done: All there."]}');
INSERT INTO "turns" VALUES(2,'turn2',1906545600.0,'{"iteration": 0, "ending": "failed", "toolCalls": 0, "changedFiles": false, "promise": null, "replyEnd": "", "tokens": 0, "cost": 0, "rule": "retry", "evidence": ["Down (HTTP 503)", "next try in 30s"]}');
INSERT INTO "turns" VALUES(3,'turn3',1906545600.0,'{"iteration": 0, "ending": "finished", "toolCalls": 1, "changedFiles": true, "promise": "done", "replyEnd": "## Completed - [x] Read the code <promise>DONE</promise>", "tokens": 220, "cost": 1.25, "rule": "continue", "evidence": ["check-failed", "checks 0/1 passing, sh verify.sh: exit 1"]}');
INSERT INTO "turns" VALUES(3,'turn4',1906545600.0,'{"iteration": 1, "ending": "finished", "toolCalls": 1, "changedFiles": true, "promise": null, "replyEnd": "Stopping.", "tokens": 0, "cost": 0.0, "rule": "paused", "evidence": ["your open step: Add a changelog line"]}');
CREATE TABLE versions (
    loop INTEGER NOT NULL, revision INTEGER NOT NULL, by_hand INTEGER NOT NULL, text TEXT NOT NULL,
    PRIMARY KEY (loop, revision, by_hand));
INSERT INTO "versions" VALUES(2,1,0,'---
active: true
iteration: 0
maxIterations: 25
sessionId: ses_waiting
debounceMs: 0
fresh: true
revision: 1
---

Translate it

## Completed

## Next Steps
');
INSERT INTO "versions" VALUES(2,2,0,'---
active: false
iteration: 0
maxIterations: 25
sessionId: ses_waiting
debounceMs: 0
fresh: true
revision: 2
reason: paused
---

Translate it

## Completed

## Next Steps
');
INSERT INTO "versions" VALUES(3,1,0,'---
active: true
iteration: 0
maxIterations: 25
sessionId: ses_paused
debounceMs: 0
maxCost: 5
permissions: deny
checks:
  - "sh verify.sh"
pins:
  - data
revision: 1
---

Fix the sum

## Completed

## Next Steps
');
INSERT INTO "versions" VALUES(3,2,0,'---
active: true
iteration: 0
maxIterations: 25
sessionId: ses_paused
debounceMs: 0
maxCost: 5
permissions: deny
checks:
  - "sh verify.sh"
pins:
  - data
revision: 2
---

Fix the sum

## Completed
- [x] Read the code

## Next Steps
');
INSERT INTO "versions" VALUES(3,3,0,'---
active: true
iteration: 1
maxIterations: 25
sessionId: ses_paused
debounceMs: 0
maxCost: 5
permissions: deny
checks:
  - "sh verify.sh"
pins:
  - data
revision: 3
---

Fix the sum

## Completed
- [x] Read the code

## Next Steps
');
INSERT INTO "versions" VALUES(3,3,1,'---
active: true
iteration: 1
maxIterations: 25
sessionId: ses_paused
debounceMs: 0
maxCost: 5
permissions: deny
checks:
  - "sh verify.sh"
pins:
  - data
revision: 3
---

Fix the sum

## Completed
- [x] Read the code

## Next Steps
- [ ] Add a changelog line
');
INSERT INTO "versions" VALUES(3,4,0,'---
active: false
iteration: 1
maxIterations: 25
sessionId: ses_paused
debounceMs: 0
maxCost: 5
permissions: deny
checks:
  - "sh verify.sh"
pins:
  - data
revision: 4
reason: paused
---

Fix the sum

## Completed
- [x] Read the code

## Next Steps
- [ ] Add a changelog line
');
CREATE INDEX loops_by_project ON loops (root, ended);
COMMIT;
PRAGMA user_version = 1;
