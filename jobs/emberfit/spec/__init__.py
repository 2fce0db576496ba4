"""The YAML schema, as pydantic models."""
