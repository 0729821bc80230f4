-- A dump of a database that the first release left when it was killed while running unfinished.yaml as /proc/self/cwd/job.yaml.
-- The times are what the job printed. Only the host was changed. Never edit it or the job.
PRAGMA application_id = 1279415381;
PRAGMA user_version = 1;
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE studies (
    id               INTEGER PRIMARY KEY AUTOINCREMENT,
    uid              TEXT NOT NULL UNIQUE DEFAULT (lower(hex(randomblob(16)))),
    revision         INTEGER NOT NULL DEFAULT 0,
    key              TEXT NOT NULL,
    job              TEXT,
    kernel           TEXT NOT NULL,
    symbol           TEXT NOT NULL,
    macro            TEXT,
    source           TEXT NOT NULL,
    link             TEXT NOT NULL,
    dir              TEXT,
    source_hash      TEXT,
    flags            TEXT NOT NULL,
    compiler         TEXT,
    compiler_version TEXT,
    arch             TEXT NOT NULL,
    virtual_arch     TEXT,
    vendor           TEXT NOT NULL,
    device           TEXT,
    device_uuid      TEXT,
    driver           TEXT,
    multiprocessors  INTEGER,
    not_timed        TEXT,
    app_command      TEXT,
    app_share        REAL,
    app_total_ms     REAL,
    app_launches     INTEGER,
    planned          INTEGER NOT NULL,
    verdict          TEXT,
    winner_id        INTEGER,
    speedup          REAL,
    speedup_low      REAL,
    speedup_high     REAL,
    reason           TEXT,
    shortlist        TEXT,
    warnings         TEXT NOT NULL,
    started          TEXT,
    finished         TEXT,
    saved            TEXT NOT NULL,
    updated          TEXT,
    deadline         TEXT,
    queued           INTEGER,
    host             TEXT,
    pid              INTEGER
);
INSERT INTO studies VALUES(1,'ad93f4bb058502c0cc1dee0584b3816f',14,'f879f683bd30beba4291f05c434f5036a7c4cb95e8db644960287a49551a4f8f','/proc/self/cwd/job.yaml','k','k','TUNED_BOUNDS_k','','[]',NULL,NULL,'[]',NULL,NULL,'sm_90',NULL,'nvidia','the job''s own commands',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,5,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'["This run was unguarded: without `source` and `kernel` the tuner cannot see the code, so it knows neither spills nor which bounds give the same code."]','2026-12-27T00:05:53.018801779Z',NULL,'2026-12-27T00:05:53.020131146Z','2026-12-27T00:05:53.081433599Z',NULL,NULL,'node1',32595);
CREATE TABLE workloads (
    study_id     INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
    position     INTEGER NOT NULL,
    name         TEXT NOT NULL,
    weight       REAL NOT NULL,
    block_x      INTEGER NOT NULL,
    block_y      INTEGER NOT NULL,
    block_z      INTEGER NOT NULL,
    grid_x       INTEGER,
    grid_y       INTEGER,
    grid_z       INTEGER,
    shared_bytes INTEGER NOT NULL,
    cooperative  INTEGER NOT NULL,
    PRIMARY KEY (study_id, position)
) WITHOUT ROWID;
INSERT INTO workloads VALUES(1,0,'workload1',1.0,256,1,1,NULL,NULL,NULL,0,0);
CREATE TABLE candidates (
    id                       INTEGER PRIMARY KEY AUTOINCREMENT,
    study_id                 INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
    max_threads              INTEGER,
    min_resident             INTEGER,
    min_threads              INTEGER,
    params                   TEXT NOT NULL,
    baseline                 INTEGER NOT NULL,
    status                   TEXT NOT NULL,
    notes                    TEXT NOT NULL,
    detail                   TEXT,
    code_hash                TEXT,
    registers                INTEGER,
    shared_bytes             INTEGER,
    stack_bytes              INTEGER,
    spill_store_bytes        INTEGER,
    spill_load_bytes         INTEGER,
    barriers                 INTEGER,
    accumulator_registers    INTEGER,
    scalar_registers         INTEGER,
    spilled_registers        INTEGER,
    spilled_scalar_registers INTEGER,
    wave_size                INTEGER,
    cu_mode                  INTEGER,
    blocks_per_sm            INTEGER,
    occupancy                REAL,
    occupancy_limit          TEXT,
    output                   TEXT,
    time_ms                  REAL,
    low_ms                   REAL,
    high_ms                  REAL,
    log                      TEXT
);
INSERT INTO candidates VALUES(1,1,NULL,NULL,NULL,'{}',1,'ok','[]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'unchecked',10.0,10.0,10.0,NULL);
INSERT INTO candidates VALUES(2,1,256,1,NULL,'{}',0,'ok','[]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'unchecked',10.0,10.0,10.0,NULL);
INSERT INTO candidates VALUES(3,1,256,4,NULL,'{}',0,'ok','[]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'unchecked',10.0,10.0,10.0,NULL);
INSERT INTO candidates VALUES(4,1,256,2,NULL,'{}',0,'ok','[]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'unchecked',5.0,5.0,5.0,NULL);
INSERT INTO candidates VALUES(5,1,256,3,NULL,'{}',0,'ok','[]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE timings (
    candidate_id INTEGER NOT NULL REFERENCES candidates ON DELETE CASCADE,
    position     INTEGER NOT NULL,
    workload     TEXT NOT NULL,
    median_ms    REAL NOT NULL,
    low_ms       REAL NOT NULL,
    high_ms      REAL NOT NULL,
    samples      INTEGER NOT NULL,
    PRIMARY KEY (candidate_id, position)
) WITHOUT ROWID;
INSERT INTO timings VALUES(1,0,'workload1',10.0,10.0,10.0,1);
INSERT INTO timings VALUES(2,0,'workload1',10.0,10.0,10.0,1);
INSERT INTO timings VALUES(3,0,'workload1',10.0,10.0,10.0,1);
INSERT INTO timings VALUES(4,0,'workload1',5.0,5.0,5.0,1);
CREATE TABLE samples (
    id           INTEGER PRIMARY KEY,
    candidate_id INTEGER NOT NULL REFERENCES candidates ON DELETE CASCADE,
    workload     TEXT NOT NULL,
    phase        TEXT NOT NULL,
    ms           REAL NOT NULL,
    device_uuid  TEXT,
    discarded    TEXT
);
INSERT INTO samples VALUES(1,1,'workload1','screen',10.0,NULL,NULL);
INSERT INTO samples VALUES(2,1,'workload1','screen',10.0,NULL,NULL);
INSERT INTO samples VALUES(3,1,'workload1','screen',10.0,NULL,NULL);
INSERT INTO samples VALUES(4,2,'workload1','screen',10.0,NULL,NULL);
INSERT INTO samples VALUES(5,3,'workload1','screen',10.0,NULL,NULL);
INSERT INTO samples VALUES(6,4,'workload1','screen',5.0,NULL,NULL);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('studies',1);
INSERT INTO sqlite_sequence VALUES('candidates',5);
CREATE INDEX studies_by_key ON studies (key);
CREATE INDEX candidates_by_study ON candidates (study_id);
CREATE INDEX samples_by_candidate ON samples (candidate_id);
COMMIT;
