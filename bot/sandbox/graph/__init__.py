"""A subset of GitHub's GraphQL schema. Each module adds its part through `schema`."""
