"""The platform comes from the identifiers."""

import numpy as np
import pandas as pd
import pytest

from methylens.data.platform_markers import GROUP_BY_MARKER
from methylens.data.platforms import detect_platform, normalize_site_names, strip_replicate_suffix

FILLER = [f"cg{90_000_000 + index}" for index in range(26_000)]


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ("", None),
        ("27K", None),
        ("27K human", "27K"),
        ("27K 450K", "450K"),
        ("27K 450K EPIC EPICv1", "EPIC"),
        ("27K 450K EPIC", "EPICv2"),
    ],
)
def test_markers_decide_and_the_row_count_does_not(groups, expected):
    markers = [name for name, group in GROUP_BY_MARKER.items() if group in groups.split()]
    assert detect_platform(FILLER + markers) == expected
    assert detect_platform(FILLER + markers[::6]) is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("raw/manifests/HM27.ordering.tsv.gz", "27K"),
        ("raw/manifests/Mammal40.ordering.tsv.gz", None),
        ("raw/manifests/HM450.ordering.tsv.gz", "450K"),
        ("annotation/epic_v2_probe_ids.tsv.gz", "EPICv2"),
    ],
)
def test_filtered_real_arrays_are_right_or_undetermined(name, expected, real_data):
    identifiers = pd.read_csv(real_data / name, sep="\t", usecols=[0]).iloc[:, 0]
    names, rng = strip_replicate_suffix(identifiers), np.random.default_rng(0)
    for fraction in (1, 0.9, 0.7, 0.5, 0.3, 0.05):
        platform = detect_platform(names[rng.random(len(names)) < fraction])
        assert platform == expected or (platform is None and fraction < 0.7)


def test_each_site_has_one_name():
    variants = ["chr1:100", "1:100", "chr1.100", "chr1.100.100", "chr1_100", "chr1:100-100"]
    assert set(normalize_site_names(variants)) == {"chr1:100"}
    others = ["chr1.1001.2000", "cg00000029", "TP53", "chrM:5"]
    assert list(normalize_site_names(others)) == others
