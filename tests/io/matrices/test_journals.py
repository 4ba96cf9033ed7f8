"""One made-up study, printed in the ways of many journals and programs."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mlsem import SemError, SemWarning, read_cov

R = np.array(
    [[1, 0.45, -0.12, 0.2], [0.45, 1, 0.3, -0.08], [-0.12, 0.3, 1, 0.25], [0.2, -0.08, 0.25, 1]]
)
MEANS, SDS = [3.41, 2.75, 41.2, 0.52], [0.82, 1.1, 9.65, 0.5]
SHORT = ["sat", "stress", "age", "union"]
LONG = ["Job satisfaction", "Role stress", "Age", "Union member"]

# Each has the means and the standard deviations.
FULL = {
    "APA 7": (LONG, """
Table 2
Means, Standard Deviations, and Correlations in Study 1

Variable M SD 1 2 3 4
1. Job satisfaction 3.41 0.82 —
2. Role stress 2.75 1.10 .45** —
3. Age 41.20 9.65 −.12* .30** —
4. Union member 0.52 0.50 .20** −.08 .25*** —
Note. N = 312. Scores range from 1 to 5.
* p < .05. ** p < .01.
"""),
    "tabs, alphas in parentheses, no last column": (LONG, """
Variable\tMean\ts.d.\t1\t2\t3
1. Job satisfaction\t3.41\t0.82\t(.88)\t\t
2. Role stress\t2.75\t1.10\t.45**\t(.79)\t
3. Age\t41.20\t9.65\t–.12†\t.30**\t–
4. Union memberᵃ\t0.52\t0.50\t.20**\t–.08\t.25**
ᵃ 0 = no, 1 = yes.
†p < .10
"""),
    "no diagonal": (LONG, """
Variables Mean S.D. 1 2 3
1 Job satisfaction 3.41 .82
2 Role stress 2.75 1.10 .45
3 Age 41.20 9.65 -.12 .30
4 Union member .52 .50 .20 -.08 .25
n = 312; correlations above |.11| are significant at p < .05
"""),
    "rows of statistics": (SHORT, """
          1      2      3      4
1. sat    1.00
2. stress  .45   1.00
3. age    -.12    .30   1.00
4. union   .20   -.08    .25   1.00
M         3.41   2.75  41.20   0.52
SD        0.82   1.10   9.65   0.50
Skewness  -.31    .12    .40   -.08
Cronbach's α .88  .79
"""),
    "upper, rows of statistics": (LONG, """
Measure 1 2 3 4
1. Job satisfaction – .45** −.12 .20*
2. Role stress – .30** −.08
3. Age – .25**
4. Union member –
Mean 3.41 2.75 41.20 0.52
Standard deviation 0.82 1.10 9.65 0.50
"""),
    "upper, tabs, statistics on the right": (SHORT, """
\t2\t3\t4\tM\tSD
1. sat\t.45\t-.12\t.20\t3.41\t0.82
2. stress\t\t.30\t-.08\t2.75\t1.10
3. age\t\t\t.25\t41.20\t9.65
4. union\t\t\t\t0.52\t0.50
"""),
    "spaces, statistics on the right": (SHORT, """
        sat  stress age union  Mean  Std. Dev.
sat     1                      3.41  0.82
stress  .45  1                 2.75  1.10
age    -.12  .30   1          41.20  9.65
union   .20 -.08  .25   1      0.52  0.50
"""),
    "German": (["Zufriedenheit", "Belastung", "Alter", "Gewerkschaft"], """
Tabelle 3: Mittelwerte, Standardabweichungen und Korrelationen
 MW SD (1) (2) (3) (4)
(1) Zufriedenheit 3,41 0,82 (,88)
(2) Belastung 2,75 1,10 ,45** (,79)
(3) Alter 41,20 9,65 -,12* ,30** –
(4) Gewerkschaft 0,52 0,50 ,20** -,08 ,25** –
Anmerkung: * p < .05, ** p < .01
"""),
    "semicolons and decimal commas": (SHORT, """
;M;SD;sat;stress;age;union
sat;3,41;0,82;1;;;
stress;2,75;1,1;0,45;1;;
age;41,2;9,65;-0,12;0,3;1;
union;0,52;0,5;0,2;-0,08;0,25;1
"""),
    "mean and SD in one column": (SHORT, """
Variable\tM (SD)\t1.\t2.\t3.\t4.
1.\tsat\t3.41 (0.82)\t1
2.\tstress\t2.75 (1.10)\t0.45 **\t1
3.\tage\t41.20 (9.65)\t− 0.12\t0.30 **\t1
4.\tunion\t0.52 (0.50)\t0.20 *\t− 0.08\t0.25 **\t1
"""),
    "plus or minus": (SHORT, """
Variables Mean ± SD 1 2 3 4
1. sat 3.41 ± 0.82 1
2. stress 2.75±1.10 0.45a 1
3. age 41.20 ± 9.65 −0.12ns 0.30a 1
4. union 0.52 ± 0.50 0.20b −0.08 ns 0.25 ** 1
"""),
    "more columns": (SHORT, """
Scale N Range M SD α 1 2 3 4
1. sat 312 1–5 3.41 0.82 .88 -
2. stress 310 1–5 2.75 1.10 .79 .45 -
3. age 298 18–67 41.20 9.65 - -.12 .30 -
4. union 312 0–1 0.52 0.50 - .20 -.08 .25 -
"""),
    "unknown columns, blanks": (SHORT, """
Construct,Items,M,SD,CR,1,2,3,4
1. sat,5,3.41,0.82,.88,1,,,
2. stress,4,2.75,1.10,.79,.45,1,,
3. age,1,41.20,9.65,,-.12,.30,1,
4. union,1,0.52,0.50,,.20,-.08,.25,1
"""),
    "confidence intervals": (SHORT, """
Variable M SD 1 2 3
1. sat 3.41 0.82

2. stress 2.75 1.10 .45**
[.36, .53]

3. age 41.20 9.65 -.12* .30**
[-.23, -.01] [.20, .40]

4. union 0.52 0.50 .20** -.08 .25**
[.09, .30] [-.19, .03] [.14, .35]
"""),
    "Markdown": (SHORT, """
| Variable  | *M*   | *SD* | 1       | 2       | 3     | 4 |
|:----------|------:|-----:|--------:|--------:|------:|--:|
| 1. sat    | 3.41  | 0.82 | **.88** |         |       |   |
| 2. stress | 2.75  | 1.10 | .45     | **.79** |       |   |
| 3. age    | 41.20 | 9.65 | -.12    | .30     | —     |   |
| 4. union  | 0.52  | 0.50 | .20     | -.08    | .25   | — |
"""),
    "sections, and a name on two lines": (LONG, """
Variable M SD 1 2 3 4
Attitudes
1. Job satisfaction 3.41 0.82 1
2. Role
stress 2.75 1.10 .45 1
Controls
3. Age 41.20 9.65 -.12 .30 1
4. Union member 0.52 0.50 .20 -.08 .25 1
"""),
    "a header of two lines": (SHORT, """
Variable M SD Correlations
1 2 3 4
1. sat 3.41 0.82 --
2. stress 2.75 1.10 .45 --
3. age 41.20 9.65 -.12 .30 --
4. union 0.52 0.50 .20 -.08 .25 --
"""),
    "names that end in numbers": (["Mood Time 1", "Mood Time 2", "Age", "Sex (1 = male)"], """
Variable M SD 1 2 3 4
1. Mood Time 1 3.41 0.82 —
2. Mood Time 2 2.75 1.10 .45 —
3. Age 41.20 9.65 -.12 .30 —
4. Sex (1 = male) 0.52 0.50 .20 -.08 .25 —
"""),
    "variables called M, NA and N": (["X", "NA", "N", "M"], """
X 1
NA .45 1
N -.12 .30 1
M .20 -.08 .25 1
Mean 3.41 2.75 41.20 0.52
SD 0.82 1.10 9.65 0.50
"""),
    "statistics first, abbreviations above": (LONG, """
\tJS\tRS\tAG\tUM
Mean\t3.41\t2.75\t41.20\t0.52
Std. Deviation\t0.82\t1.10\t9.65\t0.50
Job satisfaction\t1\t.45\t-.12\t.20
Role stress\t.45\t1\t.30\t-.08
Age\t-.12\t.30\t1\t.25
Union member\t.20\t-.08\t.25\t1
"""),
    "names above only": (SHORT, """
sat stress age union
1
.45 1
-.12 .30 1
.20 -.08 .25 1
M 3.41 2.75 41.20 0.52
SD 0.82 1.10 9.65 0.50
"""),
    "no diagonal, rows of statistics": (SHORT, """
sat
stress .45
age -.12 .30
union .20 -.08 .25
M 3.41 2.75 41.20 0.52
SD 0.82 1.10 9.65 0.50
"""),
    "continued on the next page": (SHORT, """
Variable M SD 1 2
1. sat 3.41 0.82 —
2. stress 2.75 1.10 .45 —
3. age 41.20 9.65 -.12 .30
4. union 0.52 0.50 .20 -.08
Table 1 (continued)
Variable 3 4
3. age —
4. union .25 —
"""),
    "minus signs apart, and sentences below": (SHORT, """
Study 2
sat 1
stress .45 1
age − .12 .30 1
union .20 − .08 .25 1
M (SD) 3.41 (0.82) 2.75 (1.10) 41.20 (9.65) 0.52 (0.50)
N = 312. Scales run from 1 to 5
Their alphas were .88 and .79
"""),
    "a mediator called M": (["X", "M", "W", "Y"], """
X M W Y
X 1
M .45 1
W -.12 .30 1
Y .20 -.08 .25 1
M 3.41 2.75 41.20 0.52
SD 0.82 1.10 9.65 0.50
"""),
    "covariances": (SHORT, """
Variable M SD 1 2 3 4
1. sat 3.41 0.82 0.6724
2. stress 2.75 1.10 0.4059 1.21
3. age 41.20 9.65 -0.94956 3.1845 93.1225
4. union 0.52 0.50 0.082 -0.044 1.20625 0.25
"""),
}  # fmt: skip

CORRELATIONS = {
    "names and no diagonal": (SHORT, "sat\nstress .45\nage -.12 .30\nunion .20 -.08 .25"),
    "names like titles": (["Matrix reasoning", "Table tennis", "age", "union"], """
Matrix reasoning
Table tennis .45
age -.12 .30
union .20 -.08 .25
"""),
    "on one line": (SHORT, "sat / stress .45 / age -.12 .30 / union .20 -.08 .25"),
    "upper, no diagonal": (SHORT, "sat .45 -.12 .20\nstress .30 -.08\nage .25\nunion"),
    "no first row": (SHORT, "sat stress age\nstress .45\nage -.12 .30\nunion .20 -.08 .25"),
    "no last row": (SHORT, ",stress,age,union\nsat,.45,-.12,.2\nstress,,.3,-.08\nage,,,.25"),
    "names above, no diagonal": (SHORT, "sat stress age union\n.45\n-.12 .30\n.20 -.08 .25"),
    "numbered, no diagonal": (SHORT, """
1 2 3
1. sat
2. stress .45
3. age -.12 .30
4. union .20 -.08 .25
"""),
    "long names above": (LONG, """
Job satisfaction Role stress Age Union member
Job satisfaction (.88)
Role stress .45 (.79)
Age -.12 .30 (—)
Union member .20 -.08 .25 (—)
Note: Reliabilities are in parentheses.
"""),
    "upper, names that end in numbers": ([f"Wave {j}" for j in (1, 2, 3, 4)], """
Wave 1 - .45 -.12 .20
Wave 2 - .30 -.08
Wave 3 - .25
Wave 4 -
"""),
    "items": ([f"Item {j}" for j in (1, 2, 3, 4)], """
Item 1 1.00
Item 2 .45 1.00
Item 3 -.12 .30 1.00
Item 4 .20 -.08 .25 1.00
"""),
    "a square with an empty diagonal": (SHORT, """
sat .45 -.12 .20
stress .45 .30 -.08
age -.12 .30 .25
union .20 -.08 .25
"""),
    "dashes fill the other triangle": (SHORT, """
sat 1 - - -
stress .45 1 - -
age -.12 .30 1 -
union .20 -.08 .25 1
"""),
    "p-values below": (SHORT, """
Variables (1) (2) (3) (4)
(1) sat 1.000
(2) stress 0.450* 1.000
(0.000)
(3) age -0.120 0.300* 1.000
(0.034) (0.000)
(4) union 0.200* -0.080 0.250* 1.000
(0.000) (0.159) (0.000)
*** p<0.01, ** p<0.05, * p<0.1
"""),
    "a source above": (SHORT, """
Source: a made-up survey
sat １．００
stress .45 1.00
age -.12 .30 1.00
union .20 -.08 .25 1.00
"""),
    "Stata": (SHORT, """
(obs=312)
             |      sat   stress      age    union
-------------+------------------------------------
         sat |   1.0000
      stress |   0.4500   1.0000
         age |  -0.1200   0.3000   1.0000
       union |   0.2000  -0.0800   0.2500   1.0000
"""),
    "Stata, with p-values": (SHORT, """
             |      sat   stress      age    union
-------------+------------------------------------
         sat |   1.0000
             |
      stress |   0.4500*  1.0000
             |   0.0000
             |
         age |  -0.1200*  0.3000*  1.0000
             |   0.0341   0.0000
             |
       union |   0.2000* -0.0800   0.2500*  1.0000
             |   0.0004   0.1586   0.0000
"""),
    "no first row, numbered": (["V1", *SHORT[1:]], """
Variable\t(1)\t(2)\t(3)
(2) stress\t.45
(3) age\t-.12\t.30
(4) union\t.20\t-.08\t.25
"""),
    "no last row, numbered": ([*SHORT[:3], "V4"], """
Variable 2 3 4
1. sat .45 -.12 .20
2. stress .30 -.08
3. age .25
"""),
    "Mplus": (SHORT, """
           Correlations
              sat           stress        age
              ________      ________      ________
 sat            1.000
 stress         0.450         1.000
 age           -0.120         0.300         1.000
 union          0.200        -0.080         0.250

           Correlations
              union
              ________
 union          1.000
"""),
    "SPSS": (SHORT, """
Correlations
\t\tsat\tstress\tage\tunion
sat\tPearson Correlation\t1\t.450**\t-.120*\t.200**
\tSig. (2-tailed)\t\t<.001\t.034\t<.001
\tN\t312\t312\t312\t312
stress\tPearson Correlation\t.450**\t1\t.300**\t-.080
\tSig. (2-tailed)\t<.001\t\t<.001\t.159
\tN\t312\t312\t312\t312
age\tPearson Correlation\t-.120*\t.300**\t1\t.250**
\tSig. (2-tailed)\t.034\t<.001\t\t<.001
\tN\t312\t312\t312\t312
union\tPearson Correlation\t.200**\t-.080\t.250**\t1
\tSig. (2-tailed)\t<.001\t.159\t<.001\t
\tN\t312\t312\t312\t312
** Correlation is significant at the 0.01 level (2-tailed).
"""),
}  # fmt: skip


@pytest.mark.parametrize("form", FULL)
def test_tables_with_means_and_sds(form):
    names, text = FULL[form]
    table = read_cov(text)
    assert table.columns.tolist() == table.index.tolist() == table.means.index.tolist() == names
    assert_allclose(table, R * np.outer(SDS, SDS))
    assert_allclose(table.means, MEANS)
    assert_allclose(table.sds, SDS)


@pytest.mark.parametrize("form", CORRELATIONS)
def test_tables_of_correlations(form):
    names, text = CORRELATIONS[form]
    table = read_cov(text)
    assert table.columns.tolist() == names
    assert_allclose(table, R)
    assert table.means is None and table.sds is None


@pytest.mark.parametrize("form", FULL | CORRELATIONS)
def test_a_table_that_lost_a_figure_is_never_misread(form):
    text = (FULL | CORRELATIONS)[form][1]
    whole = read_cov(text)
    for figure in re.finditer(r"[-−–]?\d*[.,]\d\d+", text):
        try:
            table = read_cov(text[: figure.start()] + text[figure.end() :])
        except (SemError, SemWarning):
            continue
        known = table.notna().to_numpy()
        assert table.shape == whole.shape, figure
        assert_allclose(table.to_numpy()[known], whole.to_numpy()[known], err_msg=str(figure))


def test_a_triangle_of_small_positive_numbers_with_no_diagonal_is_not_shifted():
    table = read_cov("a\nb .45\nc .12 .30\nd .20 .10 .25")
    assert table.loc["d"].tolist() == [0.2, 0.1, 0.25, 1]


def test_names_replace_those_of_the_table():
    assert read_cov(FULL["APA 7"][1], names=SHORT).means["age"] == 41.2


ALPHAS = "a .88\nb .45 .79\nc .12 .30 .91"
SPREADS = "a (2.0)\nb .45 (0.5)\nc .12 .30 (3.0)"
TWO_GROUPS = "a — .50 .10\nb .45 — .20\nc .12 .30 —\nNote. Women are below the diagonal."


@pytest.mark.parametrize(
    ("text", "options", "last_row"),
    [
        (ALPHAS, {"diagonal": "alphas"}, [0.12, 0.3, 1]),
        (ALPHAS, {"diagonal": False}, [0.12, 0.3, 0.91, 1]),
        (ALPHAS, {"diagonal": True}, [0.12, 0.3, 0.91]),
        ("Covariances\n" + ALPHAS, {}, [0.12, 0.3, 0.91]),
        (SPREADS, {"diagonal": "sds"}, [0.72, 0.45, 9]),
        (SPREADS + "\nSD 2.0 0.5 3.0", {}, [0.72, 0.45, 9]),
        (TWO_GROUPS, {"lower": True}, [0.12, 0.3, 1]),
        (TWO_GROUPS, {"lower": False, "sds": {"c": 2, "b": 1, "a": 1}}, [0.2, 0.4, 4]),
        ("First wave\na .45\nb .12 .30", {"diagonal": False}, [0.12, 0.3, 1]),
        ("First wave\na .45\nb .12 .30", {"diagonal": "variances"}, [0.12, 0.3]),
        ("X\nY .45\nSD .12 .30", {"names": ["X", "Y", "SD"]}, [0.12, 0.3, 1]),
        ("a 1,250.5\nb 310.2 2,400.0", {}, [310.2, 2400]),
        ("a;1 250,5\nb;310,2;2 400,0", {}, [310.2, 2400]),
        ("a 1,250\nb 1,100 2,400", {"decimal": ","}, [1.1, 2.4]),
    ],
)
def test_what_settles_a_doubt(text, options, last_row):
    assert_allclose(read_cov(text, **options).iloc[-1], last_row)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ALPHAS, "may hold variances.*diagonal='alphas'"),
        (SPREADS, "diagonal='sds'"),
        ("b .45**\nc .12 .30", "diagonal=False"),
        ("b .45\nc .12 -.30", "diagonal=False"),
        ("M SD 1 2\n2. b 3.4 1.2 .45\n3. c 5.1 2.3 .12 .30", "differ from its columns"),
        ("Correlations\na 2.0\nb .45 1.5", "diagonal='sds'"),
        ("Correlations\na 4\nb .45 9\nSD 2 3", "may hold variances"),
        ("a 2.0\nb .45** 1.5", "diagonal='sds'"),
        ("a (.82)\nb .45 (.75)\nNote. Standard deviations are in parentheses.", "diagonal='sds'"),
        (TWO_GROUPS, r"\(b, a\) is '.45' below the diagonal and '.50' above.*lower=True"),
        ("First wave\na .45\nb .12 .30", "'First wave' may be a title"),
        ("X\nY .45\nSD .12 .30", "'SD' may be a variable or a statistic"),
        ("a 1,250\nb 1,100 2,400", "may be 1.250 or 1250"),
        ("a —\nb 45 —\nc 12 30 —", r"\(b, a\) is 45.*decimal mark"),
        ("a 1\nb .45 1\nc <.01 .30 1", "Line 3 .* text '<.01'"),
        ("a 1 250.5\nb 310.2 400.0", "lacks|triangles"),
        ("a 1\nb (.45) 1", "brackets should be a minus sign"),
        ("a 3.4 0.8 1\nb 2.7 1.1 .45 1", "needs a heading"),
        ("a 1\nb .45 1\nM 1.5 2\nSD 1 1\nM 3 4\nSD 2 2", "2 sets of means"),
        ("a 4\nb 1.5 9\nSD 1.0 1.1", "not the roots"),
        ("1 2 3\n1. a 1\n3. c .2 1", "differ from its columns"),
    ],
)
def test_a_doubt_is_named(text, message):
    with pytest.raises(SemError, match=message):
        read_cov(text)


@pytest.mark.parametrize(
    "text", ["a 0.88\nb 0.45 0.79", "a 5.2\nb 0.45 9.7", "M 1 2\n1. a 3.4 1.24\n2. b 5.1 .45 2.31"]
)
def test_variances_that_look_like_alphas_or_sds_get_a_warning(text):
    with pytest.warns(SemWarning, match="taken as variances"):
        assert read_cov(text).loc["a", "b"] == 0.45


def test_means_without_sds_get_a_warning():
    with pytest.warns(SemWarning, match="no standard deviations"):
        read_cov("M Spread 1 2\n1. a 3.4 0.8\n2. b 2.7 1.1 .45")
