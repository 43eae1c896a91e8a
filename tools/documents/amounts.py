"""Parses amounts such as 1.234,50 € or (1,200), with their separators, signs and units."""

import re
import unicodedata
from collections.abc import Collection
from typing import NamedTuple

UNIT = r"[^\s\d.,'’()+−/:-]{1,5}\.?"
# These are used like currency signs, but Unicode and Babel treat them as letters.
CURRENCY_WORDS = {"元", "円", "руб"}
AMOUNT = re.compile(
    rf"(?P<open>\()?(?P<sign>[-−+])?\s?(?P<before>(?:{UNIT}\s?)?)(?P<inner>[-−(])?"
    r"(?P<digits>[.,]?\d(?:[\d.,'’\s]*\d)?)"
    r"(?P<power>[eE][-+]\d\d?|(?<=[.,]\d)[eE]\d\d?|(?<=[.,]\d\d)[eE]\d\d?)?"  # 12E3 is a code.
    rf"(?:[.,][-–])?(?P<after>(?:\s?{UNIT})?)(?P<trailing>-)?(?P<close>\))?"
)
# For each decimal mark, a pattern that splits the digits into the whole part and the fraction.
SPELLINGS = {
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}(?:(?:[{group}'’\s]\d{{3}})+|(?:,\d\d)+,\d{{3}}))(?:[{mark}](\d+))?"
    )
    for mark, group in (".,", ",.")
}


class Amount(NamedTuple):
    """A number whose decimal mark is not yet known."""

    digits: str
    power: str
    is_negative: bool
    before: str  # The unit, with the space between it and the digits.
    after: str

    @property
    def unit(self) -> str:
        return self.before.strip() or self.after.strip()

    def value(self, mark: str) -> float:
        """Return the number that the digits mean if `mark` is the decimal mark."""
        parts = SPELLINGS[mark].fullmatch(self.digits)
        assert parts
        whole = "".join(filter(str.isdigit, parts[1])) or "0"
        is_whole = not (parts[2] or "").strip("0") and not self.power and len(whole) < 19
        number = int(whole) if is_whole else tidy(float(f"{whole}.{parts[2] or 0}{self.power}"))
        return -number if self.is_negative else number


def parse(text: str) -> Amount | None:
    """Parse an amount, or return None. Any short word beside the digits is taken as its unit."""
    if len(text) > 60 or not (found := AMOUNT.fullmatch(text)):
        return None
    opened, sign, before, inner, digits, power, after, trailing, closed = found.groups("")
    if bool(opened or inner == "(") != bool(closed) or (before and after):
        return None
    if inner and before.strip().isalpha() and not (before[-1].isspace() or is_money(before)):
        return None  # This is a code, such as A-12.
    is_negative = bool(opened or inner or trailing) or sign in ("-", "−")
    return Amount(digits, power, is_negative, before, after)


def tidy(value: float) -> float:
    """Return a whole number as an int, and any other number unchanged."""
    return int(value) if value == int(value) and abs(value) < 2**53 else value


def is_money(unit: str) -> bool:
    """Whether a unit is a currency's sign or its ISO code."""
    if re.fullmatch("[A-Z]{3}", unit):
        from babel.core import get_global

        return unit in get_global("all_currencies")
    if unit.rstrip(".") in CURRENCY_WORDS:
        return True
    return bool(unit) and unicodedata.category(unit[-1]) == "Sc"


def has_true_units(amounts: Collection[Amount], is_whole_column: bool) -> bool:
    """Whether the words beside the digits are units, as in 5 kg, and not as in Room 5 or 5B."""
    units = {amount.unit for amount in amounts}
    if all(unit in ("", "%") or is_money(unit) for unit in units):
        return True
    if not is_whole_column or len({unit.rstrip(".") for unit in units}) > 1:
        return False
    has_cents = any(re.search(r"[.,]\d\d+$", amount.digits) for amount in amounts)
    if any(amount.before for amount in amounts):
        return has_cents and len(min(units)) <= 3
    return has_cents or all(a.after[0].isspace() or not a.after.isascii() for a in amounts)


def mark_of_money(amounts: Collection[Amount], has_hundreds: bool) -> set[str]:
    """Infer the decimal mark from amounts of money such as $1,500 or 1.500 €.

    The result is empty unless the last three digits are clearly a group of thousands. A currency
    alone does not prove that, because fuel can cost 1,459 € a litre.
    """
    grouped = [amount for amount in amounts if not amount.digits.isdigit()]
    if not grouped or not all(is_money(amount.unit) for amount in grouped):
        return set()
    if re.fullmatch("[A-Z]{3}", unit := grouped[0].unit):
        from babel.numbers import get_currency_precision

        if get_currency_precision(unit) > 2:
            return set()
    has_hundreds |= any(a.digits.isdigit() and len(a.digits) > 2 for a in amounts)
    if all("," in amount.digits for amount in grouped):
        is_english = all(amount.before == amount.unit for amount in grouped)
        return {"."} if has_hundreds or is_english else set()
    return {","} if has_hundreds else set()
