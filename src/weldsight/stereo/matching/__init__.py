"""Dense stereo matching. `matcher.match_stereo` is the entry point."""
