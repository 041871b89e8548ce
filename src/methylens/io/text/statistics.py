"""Columns of test results, as limma, minfi, ChAMP, DESeq2 and others add them beside the values."""

import re

_PREFIX = r"(?:(.*)[\s._:-])??"
_DISTINCTIVE = re.compile(
    _PREFIX + r"(?i:log2?[._ ]?(fc|fold[._ ]?change)|aveexpr|adj[._ ]?p([._ ]?val(ue)?)?|"
    r"p[._ ]?adj(ust(ed)?)?|q[._ ]?val(ue)?|delta[._ ]?(beta|m)|(meth|mean)[._ ]?diff|lfcse|"
    r"diff[._ ]?(score|pval)|p[._ ](t[._ ]?test|wilcox\w*|anova)|basemean|logcpm|bonferroni|"
    r"[tfz][._ ]?stat(istic)?|ci\.[lr])|()FDR|()fdr"
)
_AMBIGUOUS = re.compile(
    _PREFIX
    + r"([tfzpqBFP]|LR|BH|(?i:stat(istic)?|intercept|beta|coef|estimate|se|std[._ ]?err(or)?|"
    r"fdr|p[._ ]?val(ue)?))"
)
_GROUP_SUMMARY = re.compile(
    r"(?i).+[._ ](avg|mean)|(avg|mean|min|max|sd|diffmeth)[._ ](?!beta$|signal$).+"
)


def find_result_columns(names: list[str]) -> list[bool]:
    """Return which columns hold statistics.

    A name that a sample could have, such as `B`, counts only with the prefix of one that no sample
    has, such as `logFC` or a lone `p`.
    """
    matches = [_DISTINCTIVE.fullmatch(name) for name in names]
    prefixes = {match[1] or "" for match in matches if match}
    if "p" in names and "o" not in names:
        prefixes.add("")
    if not prefixes:
        return [False] * len(names)
    return [
        bool(match or _GROUP_SUMMARY.fullmatch(name)) or _is_statistic(name, prefixes, names)
        for name, match in zip(names, matches, strict=True)
    ]


def _is_statistic(name: str, prefixes: set[str], names: list[str]) -> bool:
    match = _AMBIGUOUS.fullmatch(name)
    if match is None or (match[1] or "") not in prefixes:
        return False
    if len(name) == 1:  # After sample A, B is a sample too.
        return chr(ord(name) - 1) not in names or name == "q"
    return not (match[1] and match[2].lower() == "beta")
