"""Alembic's scripts. None may rewrite an event, or break a replica of the release before."""
