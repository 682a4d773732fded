# SPDX-License-Identifier: GPL-2.0-only
"""Tests that need several NUMA nodes or LTTng's kernel tracer. README.md says how they run."""
