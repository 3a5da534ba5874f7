"""The release manager's desk: the tracker's board and phases, the audit, and the notes."""
