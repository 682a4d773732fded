# SPDX-License-Identifier: GPL-2.0-only
"""A long run of mixed sessions and mishaps. `scripts/soak` starts it; see docs/testing.md."""
