from gene_fixtures import human, study  # noqa: F401
