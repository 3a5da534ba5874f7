-- A database in format 1, stopped with a finished pick in acme/gadgets and unfinished work in
-- acme/widgets. Never regenerate it: every later release must still run it.
BEGIN TRANSACTION;
CREATE TABLE alembic_version (
    version_num VARCHAR(32) NOT NULL,
    CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('1');
CREATE TABLE deliveries (
    guid TEXT NOT NULL,
    received_at DOUBLE NOT NULL,
    PRIMARY KEY (guid)
) WITHOUT ROWID;
INSERT INTO "deliveries" VALUES('287764cd-f035-4570-a931-6a8f0ddd9d67',1798879368.2);
INSERT INTO "deliveries" VALUES('6b05467c-0caf-478a-bad9-e2517a4cef01',1798879368.7);
INSERT INTO "deliveries" VALUES('7d4f7a2a-5a79-4129-95c0-c6b69ff1a1e3',1798879368.7);
INSERT INTO "deliveries" VALUES('8e391fc3-557c-499d-9ace-88ec109f7094',1798879352.5);
CREATE TABLE departures (
    id INTEGER NOT NULL,
    installation BIGINT NOT NULL,
    repo_id BIGINT,
    at DOUBLE NOT NULL,
    PRIMARY KEY (id)
);
CREATE TABLE jobs (
    id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    installation BIGINT NOT NULL,
    "key" TEXT NOT NULL,
    lane TEXT NOT NULL,
    spec TEXT NOT NULL,
    delivery TEXT,
    state TEXT NOT NULL,
    failures INTEGER NOT NULL,
    error TEXT,
    started_at DOUBLE,
    cut_off INTEGER DEFAULT '0' NOT NULL,
    created_at DOUBLE NOT NULL,
    run_at DOUBLE NOT NULL
);
INSERT INTO "jobs" VALUES(1,'command.run',${installation},'22:command:2:maintainer','quick','{"kind":"command.run","repo":{"installation":${installation},"id":22,"full_name":"acme/gadgets","default_branch":"main","clone_url":"${url}/acme/gadgets.git","html_url":"${url}/acme/gadgets"},"args":{"lines":[["bot","cherry-pick --onto release/1.0 -c critical --fixes 7"]],"number":2,"origin":{"id":"comment:35","number":2,"on_pull":true,"thread_author":"author","user":"maintainer"}},"slot":{"number":2,"user":"maintainer","reply":"comment:35","part":"line:0"},"ordered":true}','8e391fc3-557c-499d-9ace-88ec109f7094','done',0,NULL,NULL,0,1798879352.5,1798879352.5);
INSERT INTO "jobs" VALUES(12,'pick.run',${installation},'${repo}:pick:2:release/1.0','git','{"kind":"pick.run","repo":{"installation":${installation},"id":${repo},"full_name":"acme/widgets","default_branch":"main","clone_url":"${url}/acme/widgets.git","html_url":"${url}/acme/widgets"},"args":{"source":2,"target":"release/1.0"},"slot":{"number":2,"user":"maintainer","reply":"comment:${pick_command}","part":"pick:release/1.0"}}','287764cd-f035-4570-a931-6a8f0ddd9d67','queued',0,NULL,1798879368.4,0,1798879368.4,1798879368.4);
INSERT INTO "jobs" VALUES(13,'reply.post',${installation},'${repo}:reply:comment:${pick_command}','quick','{"kind":"reply.post","repo":{"installation":${installation},"id":${repo},"full_name":"acme/widgets","default_branch":"main","clone_url":"${url}/acme/widgets.git","html_url":"${url}/acme/widgets"},"args":{"now":true,"reply":"comment:${pick_command}"}}','287764cd-f035-4570-a931-6a8f0ddd9d67','queued',0,NULL,NULL,0,1798879368.4,1798879383.4);
INSERT INTO "jobs" VALUES(14,'command.react',${installation},'${repo}:react:comment:${pick_command}','quick','{"kind":"command.react","repo":{"installation":${installation},"id":${repo},"full_name":"acme/widgets","default_branch":"main","clone_url":"${url}/acme/widgets.git","html_url":"${url}/acme/widgets"},"args":{"comment":"comment:${pick_command}","content":"eyes"}}','287764cd-f035-4570-a931-6a8f0ddd9d67','queued',0,NULL,1798879368.4,0,1798879368.4,1798879368.4);
INSERT INTO "jobs" VALUES(15,'gate.check',${installation},'${repo}:gate:${head}','quick','{"kind":"gate.check","repo":{"installation":${installation},"id":${repo},"full_name":"acme/widgets","default_branch":"main","clone_url":"${url}/acme/widgets.git","html_url":"${url}/acme/widgets"},"args":{"number":3,"relabelled":false,"sha":"${head}"}}','7d4f7a2a-5a79-4129-95c0-c6b69ff1a1e3','queued',0,NULL,1798879368.7,0,1798879368.7,1798879368.7);
INSERT INTO "jobs" VALUES(16,'command.run',${installation},'${repo}:command:3:author','quick','{"kind":"command.run","repo":{"installation":${installation},"id":${repo},"full_name":"acme/widgets","default_branch":"main","clone_url":"${url}/acme/widgets.git","html_url":"${url}/acme/widgets"},"args":{"lines":[["bot","label \"release notes: none\""]],"number":3,"origin":{"id":"comment:${label_command}","number":3,"on_pull":true,"thread_author":"author","user":"author"}},"slot":{"number":3,"user":"author","reply":"comment:${label_command}","part":"line:0"},"ordered":true}','6b05467c-0caf-478a-bad9-e2517a4cef01','queued',0,NULL,1798879368.8,0,1798879368.7,1798879368.7);
CREATE TABLE records (
    repo_id BIGINT NOT NULL,
    kind TEXT NOT NULL,
    "key" TEXT NOT NULL,
    installation BIGINT NOT NULL,
    bucket TEXT NOT NULL,
    value TEXT NOT NULL,
    expires_at DOUBLE,
    PRIMARY KEY (repo_id, kind, "key")
);
INSERT INTO "records" VALUES(22,'config','',${installation},'','{"origin":"acme/gadgets","content":"cGlja3M6CiAgYXV0aG9yczogdHJ1ZQo=","read_at":1798879352.5875123}',NULL);
INSERT INTO "records" VALUES(22,'reply','comment:35',${installation},'2','{"number":2,"user":"maintainer","parts":{"pick:release/1.0":{"text":"**Picked onto `release/1.0`:** ${url}/acme/gadgets/pull/3\n\nIt is on the release tracker: ${url}/acme/gadgets/issues/1","shown":true}},"version":"ff3a462b92ce"}',1833439368.2);
INSERT INTO "records" VALUES(22,'pick','2:release/1.0',${installation},'release/1.0','{"source":2,"target":"release/1.0","request":{"user":"maintainer","category":"critical","fixes":"7"},"state":"open","title":"Fix the crash","requested_at":1798879353.0660126,"pull":3,"branch":"pickwick/2/release/1.0","pushed":["33007015992880be029bc7ef2f94751c42feead8"],"planned_at":1798879353.3855402,"sources":[{"commit":"753f6ea8a47a84f0d0cf78ff815bc03e603c97d7","number":2}]}',NULL);
INSERT INTO "records" VALUES(22,'phase','1',${installation},'','""',NULL);
INSERT INTO "records" VALUES(22,'post','pull:2:release/1.0',${installation},'','{}',1833439354.4);
INSERT INTO "records" VALUES(22,'gate-head','3',${installation},'33007015992880be029bc7ef2f94751c42feead8','{"number":3,"sha":"33007015992880be029bc7ef2f94751c42feead8"}',1833439354.4);
INSERT INTO "records" VALUES(22,'post','comment:1:entry:3',${installation},'','{"id":1000049,"url":"${url}/acme/gadgets/issues/1#issuecomment-1000049","digest":"9e86f2ac284f"}',1833439359.6);
INSERT INTO "records" VALUES(22,'post','check:33007015992880be029bc7ef2f94751c42feead8:Release notes label',${installation},'','{"id":1000051,"digest":"d834d27da2af"}',1833439354.7);
INSERT INTO "records" VALUES(22,'fidelity','3',${installation},'33007015992880be029bc7ef2f94751c42feead8','{"number":3,"sha":"33007015992880be029bc7ef2f94751c42feead8","verdict":{"conclusion":"success","title":"The same change as its source","summary":"This PR makes exactly the change of 753f6ea8a47a84f0d0cf78ff815bc03e603c97d7.","buttons":[]}}',1833439354.7);
INSERT INTO "records" VALUES(22,'post','check:33007015992880be029bc7ef2f94751c42feead8:Cherry-pick fidelity',${installation},'','{"id":1000055,"digest":"352bbca9bdf7"}',1833439354.7);
INSERT INTO "records" VALUES(22,'post','comment:2:reply:comment:35',${installation},'','{"id":1000059,"url":"${url}/acme/gadgets/pull/2#issuecomment-1000059","digest":"dd9a8ba382f0"}',1833439354.9);
INSERT INTO "records" VALUES(22,'post','comment:1:board:release/1.0',${installation},'','{"id":1000061,"url":"${url}/acme/gadgets/issues/1#issuecomment-1000061","digest":"c1cadc5372b0"}',1833439360.0);
INSERT INTO "records" VALUES(${repo},'config','',${installation},'','{"origin":"","content":"","read_at":1798879368.2761087}',NULL);
INSERT INTO "records" VALUES(${repo},'reply','comment:${pick_command}',${installation},'2','{"number":2,"user":"maintainer","parts":{"pick:release/1.0":{"text":"**Picking onto `release/1.0`.** The outcome will follow here.","pending":true}},"version":"634facf72c40"}',1833439368.4);
INSERT INTO "records" VALUES(${repo},'pick','2:release/1.0',${installation},'release/1.0','{"source":2,"target":"release/1.0","request":{"user":"maintainer","category":"critical"},"requested_at":1798879368.3754184,"asks":[{"request":{"user":"maintainer","category":"critical"},"slot":{"number":2,"user":"maintainer","reply":"comment:${pick_command}","part":"pick:release/1.0"},"at":1798879368.3754184}]}',NULL);
CREATE TABLE spending (
    id INTEGER NOT NULL,
    installation BIGINT NOT NULL,
    account TEXT NOT NULL,
    at DOUBLE NOT NULL,
    PRIMARY KEY (id)
);
INSERT INTO "spending" VALUES(1,${installation},'writes',1798879353.3);
INSERT INTO "spending" VALUES(2,${installation},'content',1798879353.3);
CREATE INDEX jobs_by_state ON jobs (state, "key");
CREATE INDEX records_by_bucket ON records (repo_id, kind, bucket);
CREATE INDEX spending_by_account ON spending (installation, account, at);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('jobs',16);
COMMIT;
