"""Lists, folders and corpus layouts, all read into one manifest."""
