"""Random model text. Every generator in this folder takes a `random.Random`."""

import re

from mlsem.syntax.functions import FUNCTIONS
from tests.examples import ITEMS, M

MODELS = [
    M,
    "f =~ x1 + x2 + x3 + x4",
    "f =~ x1 + a*x2 + b*x3; g =~ x4 + x5 + x6; g ~ c*f + x7; d := a*b/c; a > 0.1",
    "x1 ~ c*x7 + b*x4\nx4 ~ a*x7 + x8\nindirect := a*b\ntotal := c + a*b",
    "i =~ 1*x4 + 1*x5 + 1*x6 + 1*x7; s =~ 0*x4 + 1*x5 + 2*x6 + 3*x7; i + s ~ x9",
    "f =~ NA*x4 + start(1)*x5 + lower(0)*x6 + x1; f ~~ 1*f; x4 ~~ x1; x5 ~ 1",
    "x1 ~ x7*x8 + x7:x8 + school; x2 ~ x1 + bs(x9, df=4)",
    f"{M}; G =~ f + g + h",
    "x1 ~ x7",
]
NUMBERS = ["0", "1", "0.5", "-1", "2", "-0.3", "10"] * 3 + ["1e-200", "1e200", "1e999", "1e30"]
LABELS = ["a", "b", "c"]
TERMS = [
    *["x7:x8", "x7:x7", "x1:x7", "school", "school:x7", "C(sex)", "C(sex):school", "C(ageyr)"],
    *["C(grade, ref=8)", "C(sex, 1e999)", "bs(x9)", "bs(x9, df=5)", "bs(sex)", "bs(x9):school"],
    *["bs(x9, knots=c(5, 5))", "bs(x9, knots=1e999)", "bs(x9, degree=1)", "bs(x9, df=200)"],
    "`school[Pasteur]`",
]
WORDS = [
    *["=~", "~", "~~", "|", "~*~", ":=", "==", "<", ">=", "<~", "c(", "rep(", "start(", "equal("],
    *["label(", "C(", "bs(", "NA", "Inf", "t1", "f", "level:", "**", "²", "\ud800", "\x00", "−"],
    *"+-*/^(),;:?=`'\"#\n .",
    *ITEMS,
    *LABELS,
    *NUMBERS,
]


def expression(rng, labels, depth=0):
    def inner():
        return expression(rng, labels, depth + 1)

    kind = rng.randrange(2 if depth > 2 else 5)
    if kind < 2:
        return rng.choice(NUMBERS if kind else labels)
    if kind == 2:
        return f"{rng.choice([name for name in FUNCTIONS if name.isalnum()])}({inner()})"
    return f"({inner()} {rng.choice('+-*/^')} {inner()})"


def modifier(rng):
    number, label = rng.choice(NUMBERS), rng.choice(LABELS)
    usual = [label, label, label, number, "NA", f"start({number})"]
    rare = [f"lower({number})", f"upper({number})", f"c({label}, {number})", "c(a, b)"]
    rare += ["equal('f =~ x2')", "equal('f=~x2.g2')", f"rep({label}, 2)", "prior('Normal(0, 1)')"]
    return rng.choice(usual * 3 + rare) + "*" if rng.random() > 0.8 else ""


def generated(rng):
    """Write a model that follows the grammar, though it need make no sense."""
    factors = ["f", "g", "h"][: rng.randrange(4)]
    items, names = rng.sample(ITEMS, 9), [*factors, *ITEMS]
    lines = []
    for i, factor in enumerate(factors):
        indicators = items[3 * i : 3 * i + rng.choice([3, 3, 3, 4, 2, 1])]
        lines.append(f"{factor} =~ " + " + ".join(modifier(rng) + x for x in indicators))
    for _ in range(rng.randrange(not factors, 4)):
        lhs, rhs = rng.sample(names, 2)
        forms = [("~", rhs)] * 5 + [("~~", rhs), ("~~", lhs), ("~", "1"), ("~", rng.choice(TERMS))]
        rare = [("|", "t1"), ("~*~", lhs), ("=~", "0"), ("=~", rhs), ("~", "0")]
        op, rhs = rng.choice(forms * 3 + rare)
        lines.append(f"{lhs} {op} {modifier(rng)}{rhs}")
    labels = re.findall(r"\b([abc])\*", " ".join(lines))
    for i in range(rng.randrange(3) if labels else 0):
        op = rng.choice([":=", ":=", "==", "<", ">"])
        lhs = f"d{i}" if op == ":=" else rng.choice(labels)
        lines.append(f"{lhs} {op} {expression(rng, labels)}")
    return "\n".join(lines)


def mutated(rng):
    """Drop, replace or insert a few words of a model."""
    words = re.findall(r"\w+|\s+|.", rng.choice([*MODELS, generated(rng)]))
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(words) + 1)
        words[at : at + rng.randrange(2)] = rng.sample(WORDS + words, rng.randrange(3))
    return "".join(words)


def population(rng):
    """Return a population, and the model that frees its values."""
    extras = ["g ~ .3*f", "f ~~ .2*g", "f ~ .4*x7", "x1 ~~ .2*x4", "f =~ .3*x5", "f ~ c(0, .5)*1"]
    extras += ["x1 | 0*t1", "x2 | -1*t1 + 1*t2", "x9 ~ .3*x7 + .1*x8 + .2*x7:x8", "x9 ~ -.4*g"]
    lines = ["f =~ .8*x1 + .7*x2 + .6*x3", "g =~ -.7*x4 + .7*x5 + .8*x6"]
    text = "; ".join(lines + rng.sample(extras, rng.randrange(4)))
    return text, re.sub(r"(c\(.*?\)|-?[.\d]+)\*", "", text)
