"""A repository's `.github/pickwick.yml`: its shape, its defaults and how it is read."""
