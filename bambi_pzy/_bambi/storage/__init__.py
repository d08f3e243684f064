"""Saved fits. Start at ``record.py`` for what one holds, and ``loading.py`` to use one."""
