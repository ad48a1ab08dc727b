"""Traces, metrics and logs, all read from the journal."""
