ALTER TABLE studies ADD COLUMN other_units TEXT;
ALTER TABLE studies ADD COLUMN blocks      TEXT;
ALTER TABLE studies ADD COLUMN no_patch    TEXT;
ALTER TABLE studies ADD COLUMN no_cap      TEXT;
ALTER TABLE studies ADD COLUMN cluster_blocks INTEGER;
ALTER TABLE studies ADD COLUMN advice      TEXT;
ALTER TABLE studies ADD COLUMN app_no_replay TEXT;
ALTER TABLE studies ADD COLUMN program_gaps TEXT;
