-- A dump of a database that the second release wrote: three studies of `tune app`, without their samples, and one of
-- a script that printed its times. The paths and the host were then replaced. Never edit it.
PRAGMA application_id = 1279415381;
PRAGMA user_version = 2;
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
, root                   TEXT, defined_file           TEXT, defined_line           INTEGER, lambda_file            TEXT, lambda_line            INTEGER, replay_speedup         REAL, trial_speedup          REAL, trial_speedup_low      REAL, trial_speedup_high     REAL, trial_runs             INTEGER, program_gpu_before_ms  REAL, program_gpu_after_ms   REAL, program_wall_before_ms REAL, program_wall_after_ms  REAL, program_kernels        TEXT, program_gpu_advised_ms REAL, further                TEXT);
INSERT INTO studies VALUES(1,'c1c3c345ddc703446ab669d2ea4d0519',98,'81be68c5f9ee7deff3af8026a30e05a875d51c350401c261de0de04278f92cc3',NULL,'forall_kernel<react(float const*, float*)::{lambda(int)#1}>','_Z13forall_kernelIZ5reactPKfPfEUliE_EviT_',NULL,'reactor.cu','[]','build','587b5a83e3bd88a7578f7da8f62d95cb542a9aea3dcd0173cf78bae468e6f8c7','["-forward-unknown-to-host-compiler","-ccbin=/usr/bin/g++","-O3","-DNDEBUG","--generate-code=arch=compute_90,code=[sm_90]","--extended-lambda","-x","cu","-c","-o","CMakeFiles/reactor.dir/reactor.cu.o"]','/usr/local/cuda/bin/nvcc','nvcc 13.0.88','sm_90','compute_90','nvidia','NVIDIA H100 80GB HBM3',NULL,'580.178.04 (CUDA 13.0)',132,NULL,'["build/reactor"]',0.61141033985504023018,47.98924999999999841,100,20,'improved',9,3.9320685594977948795,3.8141479786554461917,4.0536348466588316696,'Use (256): registers go from 32 to 48, spills go from 216 bytes to nothing and resident blocks go from 8 to 5.','[]','["Every bound allows each launch seen with this input. Another input may launch larger blocks."]','2026-12-29T03:04:49.963087173Z','2026-12-29T03:04:52.769606391Z','2026-12-29T03:04:52.770233594Z','2026-12-29T03:04:52.770473634Z',NULL,2,NULL,NULL,'','forall.cuh',5,'reactor.cu',11,3.804810978464389759,3.9320685594977948795,3.8141479786554461917,4.0536348466588316696,4,78.492510000000009994,42.725726000000001647,463.03268000000002758,428.88026200000001608,'[{"kernel":"forall_kernel\u003creact(float const*, float*)::{lambda(int)#1}\u003e","symbol":"_Z13forall_kernelIZ5reactPKfPfEUliE_EviT_","share":0.6114103398550402},{"kernel":"forall_kernel\u003cdiffuse(float const*, float*)::{lambda(int)#1}\u003e","symbol":"_Z13forall_kernelIZ7diffusePKfPfEUliE_EviT_","share":0.21774339225792771},{"kernel":"forall_kernel\u003cprofile(float const*, float*, int)::{lambda(int)#1}\u003e","symbol":"_Z13forall_kernelIZ7profilePKfPfiEUliE_EviT_","share":0.17084626788703197}]',NULL,'[{"lever":"registers","reason":"No cap was tried: the bounds already gave a code at each useful number of registers."},{"lever":"block","reason":"No other block is faster than the best bound by 2% or more (5 timed)."}]');
INSERT INTO studies VALUES(2,'bd268d2cedab63f9e40b01729b546150',61,'8a02da93056eba8d029fa859eb9f23f8cb38106aa1f6b19b240ddbac76ac7c46',NULL,'forall_kernel<diffuse(float const*, float*)::{lambda(int)#1}>','_Z13forall_kernelIZ7diffusePKfPfEUliE_EviT_',NULL,'reactor.cu','[]','build','587b5a83e3bd88a7578f7da8f62d95cb542a9aea3dcd0173cf78bae468e6f8c7','["-forward-unknown-to-host-compiler","-ccbin=/usr/bin/g++","-O3","-DNDEBUG","--generate-code=arch=compute_90,code=[sm_90]","--extended-lambda","-x","cu","-c","-o","CMakeFiles/reactor.dir/reactor.cu.o"]','/usr/local/cuda/bin/nvcc','nvcc 13.0.88','sm_90','compute_90','nvidia','NVIDIA H100 80GB HBM3',NULL,'580.178.04 (CUDA 13.0)',132,NULL,'["build/reactor"]',0.21774339225792771479,17.099801000000002914,100,20,'no-effect',34,1.0,1.0,1.0,'Every bound tried gives the same machine code, with 18 registers: any gain must come from the source.','[]','["Every bound allows each launch seen with this input. Another input may launch larger blocks."]','2026-12-29T03:04:50.399501257Z','2026-12-29T03:04:50.684748618Z','2026-12-29T03:04:52.771401272Z','2026-12-29T03:04:52.771517719Z',NULL,1,NULL,NULL,'','forall.cuh',5,'reactor.cu',29,NULL,NULL,NULL,NULL,NULL,78.492510000000009994,42.725726000000001647,463.03268000000002758,428.88026200000001608,'[{"kernel":"forall_kernel\u003creact(float const*, float*)::{lambda(int)#1}\u003e","symbol":"_Z13forall_kernelIZ5reactPKfPfEUliE_EviT_","share":0.6114103398550402},{"kernel":"forall_kernel\u003cdiffuse(float const*, float*)::{lambda(int)#1}\u003e","symbol":"_Z13forall_kernelIZ7diffusePKfPfEUliE_EviT_","share":0.21774339225792771},{"kernel":"forall_kernel\u003cprofile(float const*, float*, int)::{lambda(int)#1}\u003e","symbol":"_Z13forall_kernelIZ7profilePKfPfiEUliE_EviT_","share":0.17084626788703197}]',NULL,'[{"lever":"registers","reason":"No cap was tried: the bounds already gave a code at each useful number of registers."},{"lever":"block","reason":"No other block is faster than the best bound by 2% or more (5 timed)."}]');
INSERT INTO studies VALUES(3,'31e0b9da0af00bd3d60ac12f3e2da9f1',70,'50572e778025a7569bd8325bf8185356bde49d5350fbbb34718233ddec841f30',NULL,'forall_kernel<profile(float const*, float*, int)::{lambda(int)#1}>','_Z13forall_kernelIZ7profilePKfPfiEUliE_EviT_',NULL,'reactor.cu','[]','build','587b5a83e3bd88a7578f7da8f62d95cb542a9aea3dcd0173cf78bae468e6f8c7','["-forward-unknown-to-host-compiler","-ccbin=/usr/bin/g++","-O3","-DNDEBUG","--generate-code=arch=compute_90,code=[sm_90]","--extended-lambda","-x","cu","-c","-o","CMakeFiles/reactor.dir/reactor.cu.o"]','/usr/local/cuda/bin/nvcc','nvcc 13.0.88','sm_90','compute_90','nvidia','NVIDIA H100 80GB HBM3',NULL,'580.178.04 (CUDA 13.0)',132,NULL,'["build/reactor"]',0.17084626788703197175,13.416881000000000056,100,20,'keep',59,1.0,1.0,1.0,'Keep the source as it is: no other bound is clearly faster, by 1% or more. The nearest is (768), where registers go from 24 to 17.','[]','["Every bound allows each launch seen with this input. Another input may launch larger blocks."]','2026-12-29T03:04:50.685152836Z','2026-12-29T03:04:50.932056728Z','2026-12-29T03:04:52.772176396Z','2026-12-29T03:04:52.772280254Z',NULL,NULL,NULL,NULL,'','forall.cuh',5,'reactor.cu',39,NULL,NULL,NULL,NULL,NULL,78.492510000000009994,42.725726000000001647,463.03268000000002758,428.88026200000001608,'[{"kernel":"forall_kernel\u003creact(float const*, float*)::{lambda(int)#1}\u003e","symbol":"_Z13forall_kernelIZ5reactPKfPfEUliE_EviT_","share":0.6114103398550402},{"kernel":"forall_kernel\u003cdiffuse(float const*, float*)::{lambda(int)#1}\u003e","symbol":"_Z13forall_kernelIZ7diffusePKfPfEUliE_EviT_","share":0.21774339225792771},{"kernel":"forall_kernel\u003cprofile(float const*, float*, int)::{lambda(int)#1}\u003e","symbol":"_Z13forall_kernelIZ7profilePKfPfiEUliE_EviT_","share":0.17084626788703197}]',NULL,'[{"lever":"registers","reason":"No cap was tried: the bounds already gave a code at each useful number of registers."},{"lever":"block","reason":"No other block is faster than the best bound by 2% or more (5 timed)."}]');
INSERT INTO studies VALUES(4,'bda5e3d13bc6d530d5e1f5d086d89ce6',23,'5f0e2c7150076d18946a49734690ba43f9069393a95856b56968d9cc75c2607d','/project/job.yaml','k','k','TUNED_BOUNDS_k','','[]',NULL,NULL,'[]',NULL,NULL,'sm_90',NULL,'nvidia','the job''s own commands',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,5,'improved',88,2.0,2.0,2.0,'Use (256,2): its registers and spills are not known, since the job names no `source`.','[]','["The job names no `source`, so the tuner cannot see the machine code: it cannot tell which bounds spill, and times each even where two give the same code. Add `source` and `kernel` to the job.","Workload workload1 has no check command."]','2027-01-02T08:45:19.004265305Z','2027-01-02T08:45:22.029637845Z','2027-01-02T08:45:22.030843554Z','2027-01-02T08:45:22.038776873Z',NULL,NULL,'node7',2374,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'[]');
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
INSERT INTO workloads VALUES(1,0,'forall_kernel-23261b',1.0,256,1,1,4096,1,1,0,0);
INSERT INTO workloads VALUES(2,0,'forall_kernel-577ab0',1.0,256,1,1,163840,1,1,0,0);
INSERT INTO workloads VALUES(3,0,'forall_kernel-15da40',1.0,256,1,1,160,1,1,0,0);
INSERT INTO workloads VALUES(4,0,'workload1',1.0,256,1,1,NULL,NULL,NULL,0,0);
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
, shared_spill_bytes INTEGER, reserved_registers INTEGER, max_registers      INTEGER, block_x            INTEGER, block_y            INTEGER, block_z            INTEGER);
INSERT INTO candidates VALUES(1,1,256,8,NULL,'{}',1,'ok','[]',NULL,'b2ecea4a003b477b256a09ac4bd078b8',32,0,120,216,212,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.49075201153755187988,0.48998400568962097167,0.49126398563385009765,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(2,1,256,1,NULL,'{}',0,'ok','["occupancy-loss"]','registers grow from 48 under (256) to 64, so resident blocks fall from 5 to 4','4d39faa71f0bc30d05e096c975811e68',64,0,0,0,0,0,0,0,0,0,NULL,0,4,0.5,'registers','identical',0.12918399274349212646,0.12857599556446075439,0.12972800433635711669,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(3,1,1024,NULL,NULL,'{}',0,'ok','[]',NULL,'78cde175829f140d740c59c1b0bfc907',58,0,0,0,0,0,0,0,0,0,NULL,0,4,0.5,'registers','identical',0.12889599800109863281,0.12867200374603271484,0.12985600531101226806,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(4,1,576,2,NULL,'{}',0,'ok','[]',NULL,'df7e1040861137b1bac49f16165cb008',56,0,0,0,0,0,0,0,0,0,NULL,0,4,0.5,'registers','identical',0.12895999848842620849,0.12851199507713317871,0.12950399518013000488,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(5,1,256,5,NULL,'{}',0,'ok','[]',NULL,'49aec2d24e04f8530242e7b2cf89f3b1',48,0,0,0,0,0,0,0,0,0,NULL,0,5,0.625,'registers','identical',0.12876799702644348144,0.12844799458980560302,0.12912000715732574462,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(6,1,NULL,NULL,NULL,'{}',0,'ok','[]',NULL,'2dd890d0e2aa7a1fe60b95455eac7aaf',48,0,0,0,0,0,0,0,0,0,NULL,0,5,0.625,'registers','identical',0.12831999361515045166,0.12800000607967376708,0.12854400277137756347,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(7,1,256,7,NULL,'{}',0,'ok','[]',NULL,'b2ecea4a003b477b256a09ac4bd078b8',32,0,120,216,212,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.49075201153755187988,0.48998400568962097167,0.49126398563385009765,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(8,1,256,3,NULL,'{}',0,'ok','["occupancy-loss"]','registers grow from 48 under (256) to 64, so resident blocks fall from 5 to 4','4d39faa71f0bc30d05e096c975811e68',64,0,0,0,0,0,0,0,0,0,NULL,0,4,0.5,'registers','identical',0.12918399274349212646,0.12857599556446075439,0.12972800433635711669,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(9,1,256,NULL,NULL,'{}',0,'ok','[]',NULL,'49aec2d24e04f8530242e7b2cf89f3b1',48,0,0,0,0,0,0,0,0,0,NULL,0,5,0.625,'registers','identical',0.12876799702644348144,0.12844799458980560302,0.12912000715732574462,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(10,1,640,1,NULL,'{}',0,'ok','["occupancy-loss"]','registers grow from 48 under (640) to 64, so resident blocks fall from 5 to 4','4d39faa71f0bc30d05e096c975811e68',64,0,0,0,0,0,0,0,0,0,NULL,0,4,0.5,'registers','identical',0.12918399274349212646,0.12857599556446075439,0.12972800433635711669,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(11,1,256,6,NULL,'{}',0,'ok','[]',NULL,'9b5243874132fd7aaf4841e7badfef20',40,0,56,92,88,0,0,0,0,0,NULL,0,6,0.75,'registers','identical',0.28856000304222106933,0.28819200396537780761,0.28892800211906433105,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(12,1,384,NULL,NULL,'{}',0,'ok','[]',NULL,'8d7bfd96945afd30bbbbc1e7044ef51b',56,0,0,0,0,0,0,0,0,0,NULL,0,4,0.5,'registers','identical',0.12940800189971923828,0.12876799702644348144,0.12963199615478515625,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(13,1,256,2,NULL,'{}',0,'ok','["occupancy-loss"]','registers grow from 48 under (256) to 64, so resident blocks fall from 5 to 4','4d39faa71f0bc30d05e096c975811e68',64,0,0,0,0,0,0,0,0,0,NULL,0,4,0.5,'registers','identical',0.12918399274349212646,0.12857599556446075439,0.12972800433635711669,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(14,1,640,NULL,NULL,'{}',0,'ok','[]',NULL,'49aec2d24e04f8530242e7b2cf89f3b1',48,0,0,0,0,0,0,0,0,0,NULL,0,5,0.625,'registers','identical',0.12876799702644348144,0.12844799458980560302,0.12912000715732574462,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(15,1,256,4,NULL,'{}',0,'ok','["occupancy-loss"]','registers grow from 48 under (256) to 56, so resident blocks fall from 5 to 4','0e4e338a759641bf03a5321bf79dba2c',56,0,0,0,0,0,0,0,0,0,NULL,0,4,0.5,'registers','identical',0.12889599800109863281,0.12848000228404998779,0.12960000336170196533,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(16,1,896,1,NULL,'{}',0,'ok','[]',NULL,'4d39faa71f0bc30d05e096c975811e68',64,0,0,0,0,0,0,0,0,0,NULL,0,4,0.5,'registers','identical',0.12918399274349212646,0.12857599556446075439,0.12972800433635711669,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(17,1,896,NULL,NULL,'{}',0,'ok','[]',NULL,'039ee28a13bcd9db8ba3ca82ac7a2a10',60,0,0,0,0,0,0,0,0,0,NULL,0,4,0.5,'registers','identical',0.12899200618267059326,0.12863999605178833007,0.12966400384902954101,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(18,1,768,NULL,NULL,'{}',0,'ok','[]',NULL,'aaf2463c4cdf7e85c41ac931882ca909',58,0,0,0,0,0,0,0,0,0,NULL,0,4,0.5,'registers','identical',0.12950399518013000488,0.12857599556446075439,0.13004800677299499511,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(19,1,384,1,NULL,'{}',0,'ok','[]',NULL,'4d39faa71f0bc30d05e096c975811e68',64,0,0,0,0,0,0,0,0,0,NULL,0,4,0.5,'registers','identical',0.12918399274349212646,0.12857599556446075439,0.12972800433635711669,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(20,1,512,NULL,NULL,'{}',0,'ok','[]',NULL,'78cde175829f140d740c59c1b0bfc907',58,0,0,0,0,0,0,0,0,0,NULL,0,4,0.5,'registers','identical',0.12889599800109863281,0.12867200374603271484,0.12985600531101226806,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(21,1,256,NULL,NULL,'{}',0,'ok','[]',NULL,'49aec2d24e04f8530242e7b2cf89f3b1',48,0,0,0,0,0,0,0,0,0,NULL,0,10,0.625,'registers','identical',0.12886400520801544189,0.12886400520801544189,0.12886400520801544189,NULL,NULL,NULL,NULL,128,1,1);
INSERT INTO candidates VALUES(22,1,256,NULL,NULL,'{}',0,'ok','[]',NULL,'49aec2d24e04f8530242e7b2cf89f3b1',48,0,0,0,0,0,0,0,0,0,NULL,0,20,0.625,'registers','identical',0.12732799351215362548,0.1270720064640045166,0.12838399410247802734,NULL,NULL,NULL,NULL,64,1,1);
INSERT INTO candidates VALUES(23,1,256,NULL,NULL,'{}',0,'ok','[]',NULL,'49aec2d24e04f8530242e7b2cf89f3b1',48,0,0,0,0,0,0,0,0,0,NULL,0,32,0.5,'blocks','identical',0.12852799892425537109,0.12796799838542938232,0.12937599420547485351,NULL,NULL,NULL,NULL,32,1,1);
INSERT INTO candidates VALUES(24,1,640,NULL,NULL,'{}',0,'ok','[]',NULL,'49aec2d24e04f8530242e7b2cf89f3b1',48,0,0,0,0,0,0,0,0,0,NULL,0,2,0.5,'registers','identical',0.1301120072603225708,0.1301120072603225708,0.1301120072603225708,NULL,NULL,NULL,NULL,512,1,1);
INSERT INTO candidates VALUES(25,1,NULL,NULL,NULL,'{}',0,'ok','[]',NULL,'2dd890d0e2aa7a1fe60b95455eac7aaf',48,0,0,0,0,0,0,0,0,0,NULL,0,1,0.5,'registers','identical',0.14745600521564483642,0.14745600521564483642,0.14745600521564483642,NULL,NULL,NULL,NULL,1024,1,1);
INSERT INTO candidates VALUES(26,1,NULL,NULL,NULL,'{}',0,'ok','[]',NULL,'2dd890d0e2aa7a1fe60b95455eac7aaf',48,0,0,0,0,0,0,0,0,0,NULL,0,20,0.625,'registers','identical',0.12739199399948120117,0.12646399438381195068,0.12825599312782287597,NULL,NULL,NULL,NULL,64,1,1);
INSERT INTO candidates VALUES(27,1,256,4,NULL,'{}',0,'ok','[]',NULL,'0e4e338a759641bf03a5321bf79dba2c',56,0,0,0,0,0,0,0,0,0,NULL,0,18,0.5625,'registers','identical',0.12833599746227264404,0.1275520026683807373,0.12918399274349212646,NULL,NULL,NULL,NULL,64,1,1);
INSERT INTO candidates VALUES(28,1,512,NULL,NULL,'{}',0,'ok','[]',NULL,'78cde175829f140d740c59c1b0bfc907',58,0,0,0,0,0,0,0,0,0,NULL,0,16,0.5,'registers','identical',0.13113600015640258789,0.13113600015640258789,0.13113600015640258789,NULL,NULL,NULL,NULL,64,1,1);
INSERT INTO candidates VALUES(29,1,256,8,NULL,'{}',0,'ok','[]',NULL,'b2ecea4a003b477b256a09ac4bd078b8',32,0,120,216,212,0,0,0,0,0,NULL,0,32,1.0,'threads','identical',0.49158400297164916992,0.49158400297164916992,0.49158400297164916992,NULL,NULL,NULL,NULL,64,1,1);
INSERT INTO candidates VALUES(30,1,NULL,NULL,NULL,'{}',0,'ok','[]',NULL,'2dd890d0e2aa7a1fe60b95455eac7aaf',48,0,0,0,0,0,0,0,0,0,NULL,0,32,0.5,'blocks','identical',0.12875200062990188598,0.12751999497413635253,0.12956799566745758056,NULL,NULL,NULL,NULL,32,1,1);
INSERT INTO candidates VALUES(31,1,256,4,NULL,'{}',0,'ok','[]',NULL,'0e4e338a759641bf03a5321bf79dba2c',56,0,0,0,0,0,0,0,0,0,NULL,0,32,0.5,'blocks','identical',0.1301120072603225708,0.1301120072603225708,0.1301120072603225708,NULL,NULL,NULL,NULL,32,1,1);
INSERT INTO candidates VALUES(32,1,512,NULL,NULL,'{}',0,'ok','[]',NULL,'78cde175829f140d740c59c1b0bfc907',58,0,0,0,0,0,0,0,0,0,NULL,0,32,0.5,'blocks','identical',0.12931199371814727783,0.12931199371814727783,0.12931199371814727783,NULL,NULL,NULL,NULL,32,1,1);
INSERT INTO candidates VALUES(33,1,256,8,NULL,'{}',0,'ok','[]',NULL,'b2ecea4a003b477b256a09ac4bd078b8',32,0,120,216,212,0,0,0,0,0,NULL,0,32,0.5,'blocks','identical',0.49263998866081237792,0.49263998866081237792,0.49263998866081237792,NULL,NULL,NULL,NULL,32,1,1);
INSERT INTO candidates VALUES(34,2,256,8,NULL,'{}',1,'ok','[]',NULL,'7e5db11b7f0cb623c338384128b008b2',18,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.1636159941554069519,0.16335999965667724609,0.16473600268363952636,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(35,2,640,1,NULL,'{}',0,'ok','[]',NULL,'7e5db11b7f0cb623c338384128b008b2',18,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.1636159941554069519,0.16335999965667724609,0.16473600268363952636,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(36,2,1024,NULL,NULL,'{}',0,'ok','[]',NULL,'7e5db11b7f0cb623c338384128b008b2',18,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.1636159941554069519,0.16335999965667724609,0.16473600268363952636,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(37,2,256,1,NULL,'{}',0,'ok','[]',NULL,'7e5db11b7f0cb623c338384128b008b2',18,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.1636159941554069519,0.16335999965667724609,0.16473600268363952636,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(38,2,256,3,NULL,'{}',0,'ok','[]',NULL,'7e5db11b7f0cb623c338384128b008b2',18,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.1636159941554069519,0.16335999965667724609,0.16473600268363952636,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(39,2,384,1,NULL,'{}',0,'ok','[]',NULL,'7e5db11b7f0cb623c338384128b008b2',18,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.1636159941554069519,0.16335999965667724609,0.16473600268363952636,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(40,2,256,2,NULL,'{}',0,'ok','[]',NULL,'7e5db11b7f0cb623c338384128b008b2',18,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.1636159941554069519,0.16335999965667724609,0.16473600268363952636,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(41,2,896,1,NULL,'{}',0,'ok','[]',NULL,'7e5db11b7f0cb623c338384128b008b2',18,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.1636159941554069519,0.16335999965667724609,0.16473600268363952636,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(42,2,256,NULL,NULL,'{}',0,'ok','[]',NULL,'7e5db11b7f0cb623c338384128b008b2',18,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.1636159941554069519,0.16335999965667724609,0.16473600268363952636,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(43,2,256,7,NULL,'{}',0,'ok','[]',NULL,'7e5db11b7f0cb623c338384128b008b2',18,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.1636159941554069519,0.16335999965667724609,0.16473600268363952636,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(44,2,384,NULL,NULL,'{}',0,'ok','[]',NULL,'7e5db11b7f0cb623c338384128b008b2',18,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.1636159941554069519,0.16335999965667724609,0.16473600268363952636,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(45,2,256,4,NULL,'{}',0,'ok','[]',NULL,'7e5db11b7f0cb623c338384128b008b2',18,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.1636159941554069519,0.16335999965667724609,0.16473600268363952636,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(46,2,576,2,NULL,'{}',0,'ok','[]',NULL,'7e5db11b7f0cb623c338384128b008b2',18,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.1636159941554069519,0.16335999965667724609,0.16473600268363952636,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(47,2,256,5,NULL,'{}',0,'ok','[]',NULL,'7e5db11b7f0cb623c338384128b008b2',18,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.1636159941554069519,0.16335999965667724609,0.16473600268363952636,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(48,2,896,NULL,NULL,'{}',0,'ok','[]',NULL,'7e5db11b7f0cb623c338384128b008b2',18,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.1636159941554069519,0.16335999965667724609,0.16473600268363952636,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(49,2,NULL,NULL,NULL,'{}',0,'ok','[]',NULL,'7e5db11b7f0cb623c338384128b008b2',18,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.1636159941554069519,0.16335999965667724609,0.16473600268363952636,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(50,2,256,6,NULL,'{}',0,'ok','[]',NULL,'7e5db11b7f0cb623c338384128b008b2',18,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.1636159941554069519,0.16335999965667724609,0.16473600268363952636,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(51,2,512,NULL,NULL,'{}',0,'ok','[]',NULL,'7e5db11b7f0cb623c338384128b008b2',18,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.1636159941554069519,0.16335999965667724609,0.16473600268363952636,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(52,2,640,NULL,NULL,'{}',0,'ok','[]',NULL,'7e5db11b7f0cb623c338384128b008b2',18,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.1636159941554069519,0.16335999965667724609,0.16473600268363952636,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(53,2,768,NULL,NULL,'{}',0,'ok','[]',NULL,'7e5db11b7f0cb623c338384128b008b2',18,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.1636159941554069519,0.16335999965667724609,0.16473600268363952636,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(54,2,256,8,NULL,'{}',0,'ok','[]',NULL,'7e5db11b7f0cb623c338384128b008b2',18,0,0,0,0,0,0,0,0,0,NULL,0,16,1.0,'threads','identical',0.20175999402999877929,0.20175999402999877929,0.20175999402999877929,NULL,NULL,NULL,NULL,128,1,1);
INSERT INTO candidates VALUES(55,2,256,8,NULL,'{}',0,'ok','[]',NULL,'7e5db11b7f0cb623c338384128b008b2',18,0,0,0,0,0,0,0,0,0,NULL,0,32,1.0,'threads','identical',0.39763200283050537109,0.39763200283050537109,0.39763200283050537109,NULL,NULL,NULL,NULL,64,1,1);
INSERT INTO candidates VALUES(56,2,256,8,NULL,'{}',0,'ok','[]',NULL,'7e5db11b7f0cb623c338384128b008b2',18,0,0,0,0,0,0,0,0,0,NULL,0,32,0.5,'blocks','identical',0.79222398996353149414,0.79222398996353149414,0.79222398996353149414,NULL,NULL,NULL,NULL,32,1,1);
INSERT INTO candidates VALUES(57,2,512,NULL,NULL,'{}',0,'ok','[]',NULL,'7e5db11b7f0cb623c338384128b008b2',18,0,0,0,0,0,0,0,0,0,NULL,0,4,1.0,'threads','identical',0.178591996431350708,0.178591996431350708,0.178591996431350708,NULL,NULL,NULL,NULL,512,1,1);
INSERT INTO candidates VALUES(58,2,1024,NULL,NULL,'{}',0,'ok','[]',NULL,'7e5db11b7f0cb623c338384128b008b2',18,0,0,0,0,0,0,0,0,0,NULL,0,2,1.0,'threads','identical',0.20265600085258483886,0.20265600085258483886,0.20265600085258483886,NULL,NULL,NULL,NULL,1024,1,1);
INSERT INTO candidates VALUES(59,3,256,8,NULL,'{}',1,'ok','[]',NULL,'c4cee19f8b4254d8dcca332b72b29f36',24,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.13964799791574478149,0.13872000575065612792,0.14217600226402282714,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(60,3,1024,NULL,NULL,'{}',0,'ok','[]',NULL,'c4cee19f8b4254d8dcca332b72b29f36',24,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.13964799791574478149,0.13872000575065612792,0.14217600226402282714,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(61,3,384,1,NULL,'{}',0,'ok','[]',NULL,'c4cee19f8b4254d8dcca332b72b29f36',24,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.13964799791574478149,0.13872000575065612792,0.14217600226402282714,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(62,3,576,2,NULL,'{}',0,'ok','[]',NULL,'c4cee19f8b4254d8dcca332b72b29f36',24,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.13964799791574478149,0.13872000575065612792,0.14217600226402282714,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(63,3,256,4,NULL,'{}',0,'ok','[]',NULL,'c4cee19f8b4254d8dcca332b72b29f36',24,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.13964799791574478149,0.13872000575065612792,0.14217600226402282714,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(64,3,256,5,NULL,'{}',0,'ok','[]',NULL,'c4cee19f8b4254d8dcca332b72b29f36',24,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.13964799791574478149,0.13872000575065612792,0.14217600226402282714,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(65,3,256,2,NULL,'{}',0,'ok','[]',NULL,'c4cee19f8b4254d8dcca332b72b29f36',24,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.13964799791574478149,0.13872000575065612792,0.14217600226402282714,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(66,3,256,1,NULL,'{}',0,'ok','[]',NULL,'c4cee19f8b4254d8dcca332b72b29f36',24,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.13964799791574478149,0.13872000575065612792,0.14217600226402282714,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(67,3,256,6,NULL,'{}',0,'ok','[]',NULL,'c4cee19f8b4254d8dcca332b72b29f36',24,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.13964799791574478149,0.13872000575065612792,0.14217600226402282714,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(68,3,640,1,NULL,'{}',0,'ok','[]',NULL,'c4cee19f8b4254d8dcca332b72b29f36',24,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.13964799791574478149,0.13872000575065612792,0.14217600226402282714,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(69,3,256,7,NULL,'{}',0,'ok','[]',NULL,'c4cee19f8b4254d8dcca332b72b29f36',24,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.13964799791574478149,0.13872000575065612792,0.14217600226402282714,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(70,3,256,3,NULL,'{}',0,'ok','[]',NULL,'c4cee19f8b4254d8dcca332b72b29f36',24,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.13964799791574478149,0.13872000575065612792,0.14217600226402282714,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(71,3,896,1,NULL,'{}',0,'ok','[]',NULL,'c4cee19f8b4254d8dcca332b72b29f36',24,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.13964799791574478149,0.13872000575065612792,0.14217600226402282714,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(72,3,384,NULL,NULL,'{}',0,'ok','[]',NULL,'c4cee19f8b4254d8dcca332b72b29f36',24,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.13964799791574478149,0.13872000575065612792,0.14217600226402282714,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(73,3,640,NULL,NULL,'{}',0,'ok','[]',NULL,'c4cee19f8b4254d8dcca332b72b29f36',24,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.13964799791574478149,0.13872000575065612792,0.14217600226402282714,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(74,3,512,NULL,NULL,'{}',0,'ok','[]',NULL,'c4cee19f8b4254d8dcca332b72b29f36',24,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.13964799791574478149,0.13872000575065612792,0.14217600226402282714,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(75,3,896,NULL,NULL,'{}',0,'ok','[]',NULL,'c4cee19f8b4254d8dcca332b72b29f36',24,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.13964799791574478149,0.13872000575065612792,0.14217600226402282714,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(76,3,256,NULL,NULL,'{}',0,'ok','[]',NULL,'c4cee19f8b4254d8dcca332b72b29f36',24,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.13964799791574478149,0.13872000575065612792,0.14217600226402282714,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(77,3,NULL,NULL,NULL,'{}',0,'ok','[]',NULL,'c4cee19f8b4254d8dcca332b72b29f36',24,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.13964799791574478149,0.13872000575065612792,0.14217600226402282714,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(78,3,768,NULL,NULL,'{}',0,'ok','[]',NULL,'da23524ebf63f01faf997b8983884314',17,0,0,0,0,0,0,0,0,0,NULL,0,8,1.0,'threads','identical',0.14009600132703781127,0.13948799669742584228,0.14102399349212646484,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(79,3,256,8,NULL,'{}',0,'ok','[]',NULL,'c4cee19f8b4254d8dcca332b72b29f36',24,0,0,0,0,0,0,0,0,0,NULL,0,16,1.0,'threads','identical',0.1401920020580291748,0.1401920020580291748,0.1401920020580291748,NULL,NULL,NULL,NULL,128,1,1);
INSERT INTO candidates VALUES(80,3,256,8,NULL,'{}',0,'ok','[]',NULL,'c4cee19f8b4254d8dcca332b72b29f36',24,0,0,0,0,0,0,0,0,0,NULL,0,32,1.0,'threads','identical',0.13935999572277069091,0.13849599659442901611,0.14000000059604644775,NULL,NULL,NULL,NULL,64,1,1);
INSERT INTO candidates VALUES(81,3,256,8,NULL,'{}',0,'ok','[]',NULL,'c4cee19f8b4254d8dcca332b72b29f36',24,0,0,0,0,0,0,0,0,0,NULL,0,32,0.5,'blocks','identical',0.13907200098037719726,0.13907200098037719726,0.13907200098037719726,NULL,NULL,NULL,NULL,32,1,1);
INSERT INTO candidates VALUES(82,3,512,NULL,NULL,'{}',0,'ok','[]',NULL,'c4cee19f8b4254d8dcca332b72b29f36',24,0,0,0,0,0,0,0,0,0,NULL,0,4,1.0,'threads','identical',0.13948799669742584228,0.13948799669742584228,0.13948799669742584228,NULL,NULL,NULL,NULL,512,1,1);
INSERT INTO candidates VALUES(83,3,1024,NULL,NULL,'{}',0,'ok','[]',NULL,'c4cee19f8b4254d8dcca332b72b29f36',24,0,0,0,0,0,0,0,0,0,NULL,0,2,1.0,'threads','identical',0.1397120058536529541,0.1397120058536529541,0.1397120058536529541,NULL,NULL,NULL,NULL,1024,1,1);
INSERT INTO candidates VALUES(84,3,768,NULL,NULL,'{}',0,'ok','[]',NULL,'da23524ebf63f01faf997b8983884314',17,0,0,0,0,0,0,0,0,0,NULL,0,32,1.0,'threads','identical',0.13984000682830810546,0.13984000682830810546,0.13984000682830810546,NULL,NULL,NULL,NULL,64,1,1);
INSERT INTO candidates VALUES(85,3,768,NULL,NULL,'{}',0,'ok','[]',NULL,'da23524ebf63f01faf997b8983884314',17,0,0,0,0,0,0,0,0,0,NULL,0,32,0.5,'blocks','identical',0.14025600254535675048,0.14025600254535675048,0.14025600254535675048,NULL,NULL,NULL,NULL,32,1,1);
INSERT INTO candidates VALUES(86,4,NULL,NULL,NULL,'{}',1,'ok','[]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'unchecked',10.0,10.0,10.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(87,4,256,4,NULL,'{}',0,'ok','[]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'unchecked',10.0,10.0,10.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(88,4,256,2,NULL,'{}',0,'ok','[]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'unchecked',5.0,5.0,5.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(89,4,256,1,NULL,'{}',0,'ok','[]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'unchecked',10.0,10.0,10.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO candidates VALUES(90,4,256,3,NULL,'{}',0,'ok','[]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'unchecked',10.0,10.0,10.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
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
INSERT INTO timings VALUES(86,0,'workload1',10.0,10.0,10.0,18);
INSERT INTO timings VALUES(87,0,'workload1',10.0,10.0,10.0,2);
INSERT INTO timings VALUES(88,0,'workload1',5.0,5.0,5.0,18);
INSERT INTO timings VALUES(89,0,'workload1',10.0,10.0,10.0,2);
INSERT INTO timings VALUES(90,0,'workload1',10.0,10.0,10.0,2);
CREATE TABLE samples (
    id           INTEGER PRIMARY KEY,
    candidate_id INTEGER NOT NULL REFERENCES candidates ON DELETE CASCADE,
    workload     TEXT NOT NULL,
    phase        TEXT NOT NULL,
    ms           REAL NOT NULL,
    device_uuid  TEXT,
    discarded    TEXT
);
INSERT INTO samples VALUES(1,86,'workload1','screen',10.0,NULL,NULL);
INSERT INTO samples VALUES(2,86,'workload1','screen',10.0,NULL,NULL);
INSERT INTO samples VALUES(3,86,'workload1','screen',10.0,NULL,NULL);
INSERT INTO samples VALUES(4,87,'workload1','screen',10.0,NULL,NULL);
INSERT INTO samples VALUES(5,88,'workload1','screen',5.0,NULL,NULL);
INSERT INTO samples VALUES(6,89,'workload1','screen',10.0,NULL,NULL);
INSERT INTO samples VALUES(7,90,'workload1','screen',10.0,NULL,NULL);
INSERT INTO samples VALUES(8,86,'workload1','screen',10.0,NULL,NULL);
INSERT INTO samples VALUES(9,87,'workload1','screen',10.0,NULL,NULL);
INSERT INTO samples VALUES(10,89,'workload1','screen',10.0,NULL,NULL);
INSERT INTO samples VALUES(11,90,'workload1','screen',10.0,NULL,NULL);
INSERT INTO samples VALUES(12,88,'workload1','screen',5.0,NULL,NULL);
INSERT INTO samples VALUES(13,88,'workload1','race',5.0,NULL,NULL);
INSERT INTO samples VALUES(14,86,'workload1','race',10.0,NULL,NULL);
INSERT INTO samples VALUES(15,88,'workload1','race',5.0,NULL,NULL);
INSERT INTO samples VALUES(16,86,'workload1','race',10.0,NULL,NULL);
INSERT INTO samples VALUES(17,88,'workload1','race',5.0,NULL,NULL);
INSERT INTO samples VALUES(18,86,'workload1','race',10.0,NULL,NULL);
INSERT INTO samples VALUES(19,88,'workload1','race',5.0,NULL,NULL);
INSERT INTO samples VALUES(20,86,'workload1','race',10.0,NULL,NULL);
INSERT INTO samples VALUES(21,86,'workload1','race',10.0,NULL,NULL);
INSERT INTO samples VALUES(22,88,'workload1','race',5.0,NULL,NULL);
INSERT INTO samples VALUES(23,88,'workload1','race',5.0,NULL,NULL);
INSERT INTO samples VALUES(24,86,'workload1','race',10.0,NULL,NULL);
INSERT INTO samples VALUES(25,88,'workload1','confirm',5.0,NULL,NULL);
INSERT INTO samples VALUES(26,86,'workload1','confirm',10.0,NULL,NULL);
INSERT INTO samples VALUES(27,86,'workload1','confirm',10.0,NULL,NULL);
INSERT INTO samples VALUES(28,88,'workload1','confirm',5.0,NULL,NULL);
INSERT INTO samples VALUES(29,88,'workload1','confirm',5.0,NULL,NULL);
INSERT INTO samples VALUES(30,86,'workload1','confirm',10.0,NULL,NULL);
INSERT INTO samples VALUES(31,88,'workload1','confirm',5.0,NULL,NULL);
INSERT INTO samples VALUES(32,86,'workload1','confirm',10.0,NULL,NULL);
INSERT INTO samples VALUES(33,86,'workload1','confirm',10.0,NULL,NULL);
INSERT INTO samples VALUES(34,88,'workload1','confirm',5.0,NULL,NULL);
INSERT INTO samples VALUES(35,88,'workload1','confirm',5.0,NULL,NULL);
INSERT INTO samples VALUES(36,86,'workload1','confirm',10.0,NULL,NULL);
INSERT INTO samples VALUES(37,88,'workload1','confirm',5.0,NULL,NULL);
INSERT INTO samples VALUES(38,86,'workload1','confirm',10.0,NULL,NULL);
INSERT INTO samples VALUES(39,86,'workload1','confirm',10.0,NULL,NULL);
INSERT INTO samples VALUES(40,88,'workload1','confirm',5.0,NULL,NULL);
INSERT INTO samples VALUES(41,88,'workload1','confirm',5.0,NULL,NULL);
INSERT INTO samples VALUES(42,86,'workload1','confirm',10.0,NULL,NULL);
INSERT INTO samples VALUES(43,86,'workload1','confirm',10.0,NULL,NULL);
INSERT INTO samples VALUES(44,88,'workload1','confirm',5.0,NULL,NULL);
INSERT INTO samples VALUES(45,86,'workload1','confirm',10.0,NULL,NULL);
INSERT INTO samples VALUES(46,88,'workload1','confirm',5.0,NULL,NULL);
INSERT INTO samples VALUES(47,88,'workload1','confirm',5.0,NULL,NULL);
INSERT INTO samples VALUES(48,86,'workload1','confirm',10.0,NULL,NULL);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('studies',4);
INSERT INTO sqlite_sequence VALUES('candidates',90);
CREATE INDEX studies_by_key ON studies (key);
CREATE INDEX candidates_by_study ON candidates (study_id);
CREATE INDEX samples_by_candidate ON samples (candidate_id);
COMMIT;
