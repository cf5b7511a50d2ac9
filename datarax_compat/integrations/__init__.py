"""Transforms inside other libraries' pipelines. Import `datarax_compat.integrations.ray` or `.grain`."""
