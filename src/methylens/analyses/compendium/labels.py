"""Age, sex and tissue, parsed from free-text sample descriptions."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from methylens.data.columns import to_text_column
from methylens.data.labels import MISSING_LABELS

LABELS = ["age", "sex", "tissue"]
MAX_AGE_YEARS = 122
_YEARS_PER_UNIT = {"y": 1.0, "m": 1 / 12, "w": 7 / 365.25, "d": 1 / 365.25}
_UNIT = r"(y|yo|yrs?|years?|m|mos?|months?|w|wks?|weeks?|d|days?)"
_AGE_FIELD = rf"\bage(in)?{_UNIT}?\b"
_OTHER_AGES = (
    r"gestat|fetal|concept|matern|patern|mother|father|parent|onset|menarche|menopause|group|range|"
    r"categor|predict|estimat|dnam|methyl|epigen|clock|horvath|hannum|pheno|grim|accel|bone|"
    r"start|quit|stop|first|last|follow|unit"
)
_SEXES = {
    **dict.fromkeys(("f", "female", "woman", "women", "girl", "xx"), "female"),
    **dict.fromkeys(("m", "male", "man", "men", "boy", "xy"), "male"),
}
_OTHER_SEXES = r"predict|infer|estimat|match|parent|partner|hormone"
_TISSUE_FIELDS = (
    r"^(source |sample |body |primary |tumou?r )?(tissue|organ|site)( type| source| of origin)?$",
    r"^cell ?(type|line)|^brain region",
    r"^source( name)?\b|^sample (type|source)|^specimen",
    r"^(title|description)$",
)
# The first match is used, so specific patterns precede general ones.
_TISSUES = {
    "stem cell": r"h?ipscs?|h?escs?|stem cells?|pluripotent",
    "cord blood": r"cord blood",
    "bone marrow": r"marrow",
    "blood": r"blood|pbmcs?|pbls?|buffy|(leu[ck]o|lympho|mono|granulo)cytes?|neutrophils?|"
    r"cd(4|8|14|19)|(t|b|nk) cells?",
    "buccal": r"buccal|cheek",
    "saliva": r"saliva",
    "placenta": r"placenta\w*|chorion\w*|trophoblasts?",
    "sperm": r"sperm\w*|semen",
    "adrenal gland": r"adren\w+",
    "kidney": r"kidneys?|renal",
    "brain": r"brain|cortex|cerebell\w+|hippocamp\w+|gyrus|neurons?|glia|glio\w+|medulloblastomas?",
    "breast": r"breast|mammary",
    "lung": r"lungs?|bronch\w+|pulmonary",
    "liver": r"liver|hepat(ic|o\w+)",
    "colon": r"colon|colonic|colorectal|rectum|rectal",
    "small intestine": r"small (intestine|bowel)|ileum|ileal|duoden\w+|jejun\w+",
    "stomach": r"stomach|gastric",
    "oesophagus": r"o?esophag\w+",
    "pancreas": r"pancrea\w+|islets?",
    "prostate": r"prostat\w+",
    "bladder": r"bladder|urothel\w+",
    "ovary": r"ovar(y|ies|ian)",
    "uterus": r"uter(us|ine)|endometri(um|al)|myometri\w+",
    "cervix": r"cervix",
    "testis": r"testis|testes|testicular",
    "thyroid": r"thyroid",
    "heart": r"heart|cardiac|myocardi\w+",
    "muscle": r"muscle|myoblasts?|vastus",
    "adipose": r"adipo\w+|fat",
    "fibroblast": r"fibroblasts?",
    "skin": r"skin|(epi)?dermis|keratinocytes?|melanocytes?|melanomas?",
    "nose": r"nasal",
    "cartilage": r"cartilage|chondrocytes?",
    "bone": r"bone",
    "lymph node": r"lymph nodes?",
    "spleen": r"spleen",
    "thymus": r"thymus",
}
_TISSUE_PATTERNS = [(name, re.compile(rf"\b({words})\b")) for name, words in _TISSUES.items()]
_GENERIC = r"(primary |adjacent |solid )?(tumou?r|normal|control|cancer|tissue|cells?)( \w+)?"

Fields = list[tuple[str, str]]


def parse_labels(samples: pd.DataFrame) -> pd.DataFrame:
    """Return each sample's age in years, sex and tissue. Ambiguous text gives a missing value."""
    columns = [(str(name), to_text_column(column).tolist()) for name, column in samples.items()]
    rows = []
    for index in range(len(samples)):
        fields = [field for name, texts in columns for field in _split_fields(name, texts[index])]
        rows.append((_parse_age(fields), _parse_sex(fields), _parse_tissue(fields)))
    labels = pd.DataFrame(rows, samples.index, LABELS, dtype=object)
    return labels.astype({"age": float})


def _split_fields(name: str, text: str) -> Iterator[tuple[str, str]]:
    """Yield (column name, text), or GEO's key-value pairs: `age: 32; sex: F`."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|[_.]", " ", name).lower()
    name = re.sub(r"^!sample | ch\d.*", "", name).strip()
    for item in text.lower().split(";"):
        key, colon, value = item.rpartition(": ")
        if (value := value.strip()) and value not in MISSING_LABELS:
            yield (re.sub(r"[_.]", " ", key).strip() if colon else name), value


def _parse_age(fields: Fields) -> float:
    units = [value for name, value in fields if re.fullmatch(r"age units?", name)]
    for name, value in fields:
        if not re.search(_AGE_FIELD, name) or re.search(_OTHER_AGES, name):
            continue
        if value in ("newborn", "neonate", "birth"):
            return 0.0
        if match := re.fullmatch(rf"(\d+(?:[.,]\d+)?)[ -]*{_UNIT}?\.?(?:[ -]old)?", value):
            unit_match = re.search(rf"(?:\b|age|in){_UNIT}\b", " ".join([name, *units]))
            unit = match[2] or (unit_match[1] if unit_match else "y")
            years = float(match[1].replace(",", ".")) * _YEARS_PER_UNIT[unit[0]]
            if years <= MAX_AGE_YEARS:
                return years
    return np.nan


def _parse_sex(fields: Fields) -> str | None:
    for name, value in fields:
        if re.search(r"\b(sex|gender)\b", name) and not re.search(_OTHER_SEXES, name):
            # Studies number the sexes both ways, so a code counts only with its legend.
            legend = dict(re.findall(r"(\d) ?[=:] ?([a-z]+)", name))
            legend |= {code: word for word, code in re.findall(r"([a-z]+) ?= ?(\d)", name)}
            if sex := _SEXES.get(legend.get(value, value)):
                return sex
    free_text = " ".join(value for name, value in fields if re.search(r"^(title|source)", name))
    sexes = set(re.findall(r"(?<![a-z])(female|male)(?![a-z])", free_text))
    return sexes.pop() if len(sexes) == 1 else None


def _parse_tissue(fields: Fields) -> str | None:
    """Return a common tissue's canonical name, or else the text of the tissue field."""
    for priority, pattern in enumerate(_TISSUE_FIELDS):
        for value in (value for name, value in fields if re.search(pattern, name)):
            words = re.sub(r"[^a-z0-9]+", " ", value).strip()
            if tissue := next(
                (name for name, regex in _TISSUE_PATTERNS if regex.search(words)), None
            ):
                return tissue
            if priority == 0 and re.search("[a-z]{3}", words) and not re.fullmatch(_GENERIC, words):
                return words
    return None
