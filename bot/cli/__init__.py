"""The `pickwick` command. Modules import heavy parts late, so that `--help` is instant."""
