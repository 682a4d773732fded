# SPDX-License-Identifier: GPL-2.0-only
"""Installing numadrain as its users do, in a fresh Debian root. See docs/testing.md."""
