"""The YAML scenario format: parsing, includes, schema validation, expressions and construction of the problem."""
