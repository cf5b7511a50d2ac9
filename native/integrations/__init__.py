"""Operators inside other libraries' pipelines. Import `native.integrations.ray` or `.grain`."""
