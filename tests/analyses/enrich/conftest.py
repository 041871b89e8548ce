from gene_fixtures import files, gene_info, human, study, write  # noqa: F401
