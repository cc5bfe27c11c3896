"""Label selectors, as objects hold them and as kubectl's `-l` takes them."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Literal, NamedTuple, Self

from kubeloop._model.omitempty import Items, Map
from kubeloop._model.resource import Model

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_KEY = re.compile(rf"(?:(?=[^/]{{1,253}}/){_DNS_LABEL}(?:\.{_DNS_LABEL})*/)?{_NAME}")
_VALUE = re.compile(rf"(?:{_NAME})?")
_TERM_SYNTAX = re.compile(
    r"\s*+(?:!\s*+(?P<absent>[\w./-]++)|(?P<key>[\w./-]++)(?:"
    r"\s*+(?P<sign>!=|==?)\s*+(?P<value>[\w./-]*+)"
    r"|\s++(?P<set>in|notin)\s*+\((?P<values>[\w.,\s-]*+)\))?)\s*+(?:,(?!\s*+$)|$)",
    re.ASCII,
)


class Term(NamedTuple):
    """One validated term of a selector. With no values, it tests that the label exists."""

    key: str
    values: tuple[str, ...]
    negated: bool = False

    @classmethod
    def of(cls, key: str, values: Collection[str] | None, *, negated: bool = False) -> Self:
        """Validate a term, so that its text cannot inject syntax. `None` stands for any value."""
        if not _KEY.fullmatch(key):
            raise ValueError(f"{key!r} is not a valid label key")
        if values is not None and not values:
            raise ValueError(f"the selector lists no values for the label {key!r}")
        for value in values or ():
            if not _VALUE.fullmatch(value):
                raise ValueError(f"{value!r} is not a valid value for the label {key!r}")
        return cls(key, tuple(sorted(set(values or ()))), negated)

    def __str__(self) -> str:
        if not self.values:
            return f"!{self.key}" if self.negated else self.key
        if len(self.values) == 1:
            return f"{self.key}{'!=' if self.negated else '='}{self.values[0]}"
        return f"{self.key} {'notin' if self.negated else 'in'} ({','.join(self.values)})"

    def matches(self, labels: Mapping[str, str]) -> bool:
        """Tell whether these labels satisfy the term. A missing label satisfies `!=`."""
        found = self.key in labels and (not self.values or labels[self.key] in self.values)
        return found != self.negated


def parse_terms(text: str) -> Iterator[Term]:
    """Yield the terms of a selector such as `tier!=test,run in (a,b)`, or raise `ValueError`."""
    position, terms = 0, text.strip()
    while position < len(terms):
        if (term := _TERM_SYNTAX.match(terms, position)) is None:
            like = "team=vision,tier!=test or 'run in (a,b)'"
            raise ValueError(f"{text!r} is not a label selector such as {like}")
        listed = term["value"] if term["sign"] else term["values"]
        values = None if listed is None else [value.strip() for value in listed.split(",")]
        negated = bool(term["absent"]) or term["sign"] == "!=" or term["set"] == "notin"
        yield Term.of(term["absent"] or term["key"], values, negated=negated)
        position = term.end()


class LabelSelectorRequirement(Model):
    """One expression of a `LabelSelector`."""

    key: str
    """The label's key."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """NotIn also selects objects that lack the label."""
    values: Items[str] = ()
    """At least one for In and NotIn, and none for the other operators."""


class LabelSelector(Model):
    """Selects the objects whose labels match all of its parts. An empty one selects every object.

    Use it as a field of a spec, and pass it as `labels=` to list or watch what it selects.
    """

    match_labels: Map[str] = {}
    """Labels that must have exactly these values."""
    match_expressions: Items[LabelSelectorRequirement] = ()
    """Further conditions on the labels."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a selector as kubectl's `-l` takes it, or raise `ValueError`."""
        return cls(match_expressions=[_expression(term) for term in parse_terms(text)])

    def __str__(self) -> str:
        return ",".join(map(str, terms_of(self)))

    def matches(self, labels: Mapping[str, str]) -> bool:
        """Tell whether it selects an object with these labels. Raise `ValueError` if invalid."""
        return all(term.matches(labels) for term in terms_of(self))


def terms_of(selector: LabelSelector) -> list[Term]:
    """Return a selector's terms, or raise `ValueError` naming the first invalid one."""
    terms = [Term.of(key, [value]) for key, value in selector.match_labels.items()]
    for each in selector.match_expressions:
        takes_values = each.operator in ("In", "NotIn")
        if each.values and not takes_values:
            raise ValueError(
                f"{each.operator} takes no values, but the label {each.key!r} has some"
            )
        negated = each.operator in ("NotIn", "DoesNotExist")
        terms.append(Term.of(each.key, each.values if takes_values else None, negated=negated))
    return terms


def _expression(term: Term) -> LabelSelectorRequirement:
    if term.values:
        return LabelSelectorRequirement(
            key=term.key, operator="NotIn" if term.negated else "In", values=term.values
        )
    return LabelSelectorRequirement(
        key=term.key, operator="DoesNotExist" if term.negated else "Exists"
    )
