"""Reading `--classes`: a list, a table, or a YAML or JSON document."""
