ALTER TABLE studies ADD COLUMN root                   TEXT;
ALTER TABLE studies ADD COLUMN defined_file           TEXT;
ALTER TABLE studies ADD COLUMN defined_line           INTEGER;
ALTER TABLE studies ADD COLUMN lambda_file            TEXT;
ALTER TABLE studies ADD COLUMN lambda_line            INTEGER;
ALTER TABLE studies ADD COLUMN replay_speedup         REAL;
ALTER TABLE studies ADD COLUMN trial_speedup          REAL;
ALTER TABLE studies ADD COLUMN trial_speedup_low      REAL;
ALTER TABLE studies ADD COLUMN trial_speedup_high     REAL;
ALTER TABLE studies ADD COLUMN trial_runs             INTEGER;
ALTER TABLE studies ADD COLUMN program_gpu_before_ms  REAL;
ALTER TABLE studies ADD COLUMN program_gpu_after_ms   REAL;
ALTER TABLE studies ADD COLUMN program_wall_before_ms REAL;
ALTER TABLE studies ADD COLUMN program_wall_after_ms  REAL;
ALTER TABLE studies ADD COLUMN program_kernels        TEXT;

ALTER TABLE candidates ADD COLUMN shared_spill_bytes INTEGER;
ALTER TABLE candidates ADD COLUMN reserved_registers INTEGER;
