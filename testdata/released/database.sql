-- A dump of a database that the first release wrote: a timed study, two untimed ones, a failed one and a killed one.
-- The times are what a script printed. The paths, the host and study 1's app_ columns were then set by SQL. Never edit it.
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
INSERT INTO studies VALUES(1,'d6627eaf4947c34e717337064b279d47',26,'0c1049eecae04c5efd6d4229b54b56af09d245f93dc46402d8a8c4dc5850fdfd','/project/timed.yaml','dot','_Z3dotPKfS0_Pfii',NULL,'/project/k.cu','[]','/project','daf185f1add8f773f18a81e802a91664f41abccffa02b10ac740d9a16c405a77','[]','/usr/local/cuda/bin/nvcc','nvcc 13.0.88','sm_90','compute_90','nvidia','the job''s own commands',NULL,NULL,NULL,NULL,'["./solve","input.dat"]',0.5,40.0,4,4,'improved',3,2.0,2.0,2.0,'Use (256,1): registers go from 32 to 48 and resident blocks go from 8 to 5. Here registers are worth more than occupancy.','[]','["dot is not declared with TUNED_BOUNDS_dot, so the times mean something only if the build takes the bound from the TUNE_ variables.","Workload large has no check command."]','2026-12-26T23:28:52.827493063Z','2026-12-26T23:28:53.420268561Z','2026-12-26T23:28:53.420362496Z','2026-12-26T23:28:53.420576303Z',NULL,NULL,'node1',16594);
INSERT INTO studies VALUES(2,'afb64484131bbfabf6e2c4d133ea313e',5,'39c7a9bb504038d2d293b654402295887aebcc24a0769518d4795bb2cd8464fc',NULL,'dot','_Z3dotPKfS0_Pfii',NULL,'/project/k.cu','[{"source":"/project/w.cu","dir":"/project","flags":["-rdc=true"]}]','/project','8306591496df0bae49e82586a196e640eba68656010fa111a3e06bc734ad3ed0','["-rdc=true"]','/usr/local/cuda/bin/nvcc','nvcc 13.0.88','sm_80','compute_80','nvidia',NULL,NULL,NULL,NULL,'the kernel''s arguments are not known; describe them in a job (`tune init`), or capture them (`tune app`)',NULL,NULL,NULL,NULL,3,'shortlist',NULL,NULL,NULL,NULL,'Time (128) first: registers go from 32 to 48 and resident blocks go from 16 to 10. Only a GPU can tell which is fastest.','[6]','[]','2026-12-26T23:28:54.112999973Z','2026-12-26T23:28:54.582642878Z','2026-12-26T23:28:54.582731984Z','2026-12-26T23:28:54.582878233Z',NULL,NULL,'node1',16735);
INSERT INTO studies VALUES(3,'04847bd929643f6f71ca284636ebf0b9',5,'ecf65573119415ed89bb62b81ba4d090f544f762d02c57c677ab2ddc783a5f40',NULL,'dot','_Z3dotPKfS0_Pfii',NULL,'/project/k.hip','[]','/project','ccef27d8dd2048a6394d12dd53e466c15d05118f16d2afb861d1f5c54d82133c','[]','/opt/rocm/bin/hipcc','hipcc 5.2.21153, clang 19.1.7','gfx942',NULL,'amd',NULL,NULL,NULL,NULL,'the kernel''s arguments are not known; describe them in a job (`tune init`), or capture them (`tune app`)',NULL,NULL,NULL,NULL,3,'no-effect',8,NULL,NULL,NULL,'Every bound tried gives the same machine code, with 6 registers: any gain must come from the source.','[]','[]','2026-12-26T23:28:55.750246816Z','2026-12-26T23:28:56.709083794Z','2026-12-26T23:28:56.709162381Z','2026-12-26T23:28:56.709286508Z',NULL,NULL,'node1',16862);
INSERT INTO studies VALUES(4,'f18c4521ae57b292e44d33abb46ce8d0',10,'7aa6e10ea43bbe33fcec833a14bd9dd35dc4c615c246aeeb53aba65088c0e25c','/project/stopped.yaml','tiled','tiled','TUNED_BOUNDS_tiled','','[]',NULL,NULL,'[]',NULL,NULL,'sm_90',NULL,'nvidia','the job''s own commands',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,7,'failed',NULL,NULL,NULL,NULL,'The source as written failed (timeout): workload workload1: the run command was still running after 10s; check the workload''s commands and pattern.','[]','["This run was unguarded: without `source` and `kernel` the tuner cannot see the code, so it knows neither spills nor which bounds give the same code.","This is the best of 1 of 6 candidates: the run was interrupted. The same command goes on from here.","Workload workload1 has no check command."]','2026-12-26T23:28:56.736367874Z','2026-12-26T23:29:16.751276329Z','2026-12-26T23:29:16.751387522Z','2026-12-26T23:29:16.751483653Z',NULL,NULL,'node1',16934);
INSERT INTO studies VALUES(5,'81f6aa933360400fd5c38a23f432bdda',5,'7362e495fc7b3782574365cafd35d18da4dcb7ab224cc611c3db4d62bf83e726','/project/stopped.yaml','staged','staged','TUNED_BOUNDS_staged','','[]',NULL,NULL,'[]',NULL,NULL,'sm_90',NULL,'nvidia','the job''s own commands',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,7,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'["This run was unguarded: without `source` and `kernel` the tuner cannot see the code, so it knows neither spills nor which bounds give the same code."]','2026-12-26T23:29:57.938040676Z',NULL,'2026-12-26T23:29:57.938714691Z','2026-12-26T23:29:57.951354599Z',NULL,NULL,'node1',20672);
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
INSERT INTO workloads VALUES(1,0,'large',1.0,256,1,1,NULL,NULL,NULL,0,0);
INSERT INTO workloads VALUES(2,0,'default',1.0,128,1,1,NULL,NULL,NULL,0,0);
INSERT INTO workloads VALUES(3,0,'default',1.0,256,1,1,NULL,NULL,NULL,0,0);
INSERT INTO workloads VALUES(4,0,'workload1',1.0,256,1,1,NULL,NULL,NULL,0,0);
INSERT INTO workloads VALUES(5,0,'workload1',1.0,256,1,1,NULL,NULL,NULL,0,0);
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
INSERT INTO candidates VALUES(1,1,NULL,NULL,NULL,'{}',1,'ok','[]',NULL,'8bd16f9685b39f769b44172beb8bcb0a',32,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','unchecked',10.0,10.0,10.0,NULL);
INSERT INTO candidates VALUES(2,1,256,9,NULL,'{}',0,'ignored','[]','9 blocks of 256 threads are more than the 2048 threads that sm_90 holds, so the compiler drops min-blocks; the most is 8','8bd16f9685b39f769b44172beb8bcb0a',32,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads',NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(3,1,256,1,NULL,'{}',0,'ok','["occupancy-loss"]','registers grow from 32 under (256) to 48, so resident blocks fall from 8 to 5','6db7cef004ba5ad6e01d51aa50e82cdd',48,0,0,0,0,0,0,0,0,0,NULL,0,5,0.625,'registers','unchecked',5.0,5.0,5.0,NULL);
INSERT INTO candidates VALUES(4,1,256,NULL,NULL,'{}',0,'ok','[]',NULL,'8bd16f9685b39f769b44172beb8bcb0a',32,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','unchecked',10.0,10.0,10.0,NULL);
INSERT INTO candidates VALUES(5,2,NULL,NULL,NULL,'{}',1,'ok','[]',NULL,'e665fa9f1257b3a9b991112416dd4d55',32,0,0,0,0,0,0,0,0,0,NULL,0,16,1.0,'threads',NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(6,2,128,NULL,NULL,'{}',0,'ok','[]',NULL,'4bb2ecc85bfc448e9433a234c6915c22',48,0,0,0,0,0,0,0,0,0,NULL,0,10,0.625,'registers',NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(7,2,128,16,NULL,'{}',0,'ok','[]',NULL,'e665fa9f1257b3a9b991112416dd4d55',32,0,0,0,0,0,0,0,0,0,NULL,0,16,1.0,'threads',NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(8,3,NULL,NULL,NULL,'{}',1,'ok','[]',NULL,'df07bb89a3e12b2cebe951011ff98545',6,0,0,0,0,0,0,19,0,0,64,0,8,1.0,'threads',NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(9,3,256,NULL,NULL,'{}',0,'ok','[]',NULL,'df07bb89a3e12b2cebe951011ff98545',6,0,0,0,0,0,0,19,0,0,64,0,8,1.0,'threads',NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(10,3,256,2,NULL,'{}',0,'ok','[]',NULL,'df07bb89a3e12b2cebe951011ff98545',6,0,0,0,0,0,0,19,0,0,64,0,8,1.0,'threads',NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(11,4,NULL,NULL,NULL,'{"TILE":4}',1,'timeout','[]','workload workload1: the run command was still running after 10s',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'unchecked',NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(12,4,256,1,NULL,'{"TILE":4}',0,'timeout','[]','workload workload1: the run command was still running after 10s',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(13,5,NULL,NULL,NULL,'{"TILE":4}',1,'ok','[]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'unchecked',10.0,10.0,10.0,NULL);
INSERT INTO candidates VALUES(14,5,256,1,NULL,'{"TILE":4}',0,'ok','[]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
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
INSERT INTO timings VALUES(1,0,'large',10.0,10.0,10.0,16);
INSERT INTO timings VALUES(3,0,'large',5.0,5.0,5.0,16);
INSERT INTO timings VALUES(4,0,'large',10.0,10.0,10.0,16);
INSERT INTO timings VALUES(13,0,'workload1',10.0,10.0,10.0,1);
CREATE TABLE samples (
    id           INTEGER PRIMARY KEY,
    candidate_id INTEGER NOT NULL REFERENCES candidates ON DELETE CASCADE,
    workload     TEXT NOT NULL,
    phase        TEXT NOT NULL,
    ms           REAL NOT NULL,
    device_uuid  TEXT,
    discarded    TEXT
);
INSERT INTO samples VALUES(1,1,'large','screen',10.0,NULL,NULL);
INSERT INTO samples VALUES(2,1,'large','screen',10.0,NULL,NULL);
INSERT INTO samples VALUES(3,1,'large','screen',10.0,NULL,NULL);
INSERT INTO samples VALUES(4,3,'large','screen',5.0,NULL,NULL);
INSERT INTO samples VALUES(5,1,'large','screen',10.0,NULL,NULL);
INSERT INTO samples VALUES(6,1,'large','race',10.0,NULL,NULL);
INSERT INTO samples VALUES(7,3,'large','race',5.0,NULL,NULL);
INSERT INTO samples VALUES(8,1,'large','race',10.0,NULL,NULL);
INSERT INTO samples VALUES(9,3,'large','race',5.0,NULL,NULL);
INSERT INTO samples VALUES(10,1,'large','race',10.0,NULL,NULL);
INSERT INTO samples VALUES(11,3,'large','race',5.0,NULL,NULL);
INSERT INTO samples VALUES(12,1,'large','race',10.0,NULL,NULL);
INSERT INTO samples VALUES(13,3,'large','race',5.0,NULL,NULL);
INSERT INTO samples VALUES(14,1,'large','race',10.0,NULL,NULL);
INSERT INTO samples VALUES(15,3,'large','race',5.0,NULL,NULL);
INSERT INTO samples VALUES(16,1,'large','race',10.0,NULL,NULL);
INSERT INTO samples VALUES(17,3,'large','race',5.0,NULL,NULL);
INSERT INTO samples VALUES(18,1,'large','confirm',10.0,NULL,NULL);
INSERT INTO samples VALUES(19,3,'large','confirm',5.0,NULL,NULL);
INSERT INTO samples VALUES(20,3,'large','confirm',5.0,NULL,NULL);
INSERT INTO samples VALUES(21,1,'large','confirm',10.0,NULL,NULL);
INSERT INTO samples VALUES(22,1,'large','confirm',10.0,NULL,NULL);
INSERT INTO samples VALUES(23,3,'large','confirm',5.0,NULL,NULL);
INSERT INTO samples VALUES(24,1,'large','confirm',10.0,NULL,NULL);
INSERT INTO samples VALUES(25,3,'large','confirm',5.0,NULL,NULL);
INSERT INTO samples VALUES(26,1,'large','confirm',10.0,NULL,NULL);
INSERT INTO samples VALUES(27,3,'large','confirm',5.0,NULL,NULL);
INSERT INTO samples VALUES(28,1,'large','confirm',10.0,NULL,NULL);
INSERT INTO samples VALUES(29,3,'large','confirm',5.0,NULL,NULL);
INSERT INTO samples VALUES(30,3,'large','confirm',5.0,NULL,NULL);
INSERT INTO samples VALUES(31,1,'large','confirm',10.0,NULL,NULL);
INSERT INTO samples VALUES(32,3,'large','confirm',5.0,NULL,NULL);
INSERT INTO samples VALUES(33,1,'large','confirm',10.0,NULL,NULL);
INSERT INTO samples VALUES(34,1,'large','confirm',10.0,NULL,NULL);
INSERT INTO samples VALUES(35,3,'large','confirm',5.0,NULL,NULL);
INSERT INTO samples VALUES(36,1,'large','confirm',10.0,NULL,NULL);
INSERT INTO samples VALUES(37,3,'large','confirm',5.0,NULL,NULL);
INSERT INTO samples VALUES(38,11,'workload1','screen',10.0,NULL,NULL);
INSERT INTO samples VALUES(39,11,'workload1','screen',10.0,NULL,NULL);
INSERT INTO samples VALUES(40,11,'workload1','screen',10.0,NULL,NULL);
INSERT INTO samples VALUES(41,13,'workload1','screen',10.0,NULL,NULL);
INSERT INTO samples VALUES(42,13,'workload1','screen',10.0,NULL,NULL);
INSERT INTO samples VALUES(43,13,'workload1','screen',10.0,NULL,NULL);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('studies',5);
INSERT INTO sqlite_sequence VALUES('candidates',14);
CREATE INDEX studies_by_key ON studies (key);
CREATE INDEX candidates_by_study ON candidates (study_id);
CREATE INDEX samples_by_candidate ON samples (candidate_id);
COMMIT;
