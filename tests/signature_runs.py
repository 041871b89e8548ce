"""Running `find_signature` on a simulated study."""

import methylens

QUICK_SEARCH = {"ranker": "anova", "classifier": "elastic-net"}


def run_signature(study, methylation=None, samples=None, **options):
    return methylens.find_signature(
        study.methylation if methylation is None else methylation,
        samples=study.samples if samples is None else samples,
        **{"label": "subtype", **options},
    )
