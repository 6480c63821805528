"""From files on disk to audited, split and cached images."""
