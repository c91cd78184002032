"""The passes that make TTGIR ready to lower."""
