from gene_fixtures import gene_info, human, write  # noqa: F401
