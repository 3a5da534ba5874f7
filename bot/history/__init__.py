"""The one answer to each question about history. Content decides; a message says where to look."""
