"""The REST API. Each module registers its routes with `routing.route`."""
