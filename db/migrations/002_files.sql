CREATE INDEX unit_input_by_file ON unit_input (sha256);
CREATE INDEX task_file_by_file ON task_file (sha256);
CREATE INDEX bundle_file_by_file ON bundle_file (sha256);
