-- A version 1 database with made-up figures. Every later tune must read it: never edit it.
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
INSERT INTO studies VALUES(1,'284f46caf38c39f87c5b9487b3167cc1',6,'key of scale',NULL,'scale','_Zscale',NULL,'/src/k.cu','[]',NULL,'hash','["-O3"]',NULL,NULL,'sm_90',NULL,'nvidia','Test GPU',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'improved',2,2.0,1.75,2.25,'(256,1) is faster.','[]','[]','2026-01-02T18:00:00.000000000Z','2026-01-02T18:01:00.000000000Z','2026-12-25T19:55:03.589861425Z','2026-12-25T19:55:03.590008013Z',NULL,NULL,NULL,NULL);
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
INSERT INTO workloads VALUES(1,0,'large',1.0,256,1,1,64,1,1,0,0);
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
INSERT INTO candidates VALUES(1,1,NULL,NULL,NULL,'{"TILE":4,"UNROLL":4}',1,'ok','[]',NULL,'00000000000000000000000000000000',32,0,0,0,0,0,0,0,0,0,NULL,0,2,0.25,'registers','identical',2.0,1.875,2.125,NULL);
INSERT INTO candidates VALUES(2,1,256,1,NULL,'{"TILE":8,"UNROLL":4}',0,'ok','["spills"]',NULL,'00000000000000000000000000000006',48,0,0,8,0,0,0,0,0,0,NULL,0,2,0.25,'registers','identical',1.0,0.875,1.125,NULL);
INSERT INTO candidates VALUES(3,1,256,9,NULL,'{}',0,'ignored','[]','too many threads',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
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
INSERT INTO timings VALUES(1,0,'large',2.0,1.875,2.125,12);
INSERT INTO timings VALUES(2,0,'large',1.0,0.875,1.125,12);
CREATE TABLE samples (
    id           INTEGER PRIMARY KEY,
    candidate_id INTEGER NOT NULL REFERENCES candidates ON DELETE CASCADE,
    workload     TEXT NOT NULL,
    phase        TEXT NOT NULL,
    ms           REAL NOT NULL,
    device_uuid  TEXT,
    discarded    TEXT
);
INSERT INTO samples VALUES(1,1,'large','race',2.0,NULL,NULL);
INSERT INTO samples VALUES(2,2,'large','confirm',1.5,NULL,'throttled');
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('studies',1);
INSERT INTO sqlite_sequence VALUES('candidates',3);
CREATE INDEX studies_by_key ON studies (key);
CREATE INDEX candidates_by_study ON candidates (study_id);
CREATE INDEX samples_by_candidate ON samples (candidate_id);
COMMIT;
