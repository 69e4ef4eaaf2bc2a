"""The sections of the report, a module each. `pipeline.stages.report` puts them together."""
