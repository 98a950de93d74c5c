"""Bad input ends in one line that names the cause and the mend, in the command's own terms."""

import re
from pathlib import Path

import pytest

from talweg.cli.main import main

LINE = "fit line.csv -m a+b*x"

REFUSALS = {
    "fit lost.csv -m a*x": "lost.csv: cannot be read",
    "fit . -m a*x": "cannot be read",
    f"{LINE} --y yy": "--y: .*Did you mean 'y'",
    f"{LINE} --yerr sz1y": "--yerr: .*Did you mean 'sy'",
    f"{LINE} --x 7": "Positions run from 1 to 3",
    f"{LINE} --x y --y y": "both x and y",
    f"{LINE} --yerr 3": "column 'sy' or the number 3. Write --yerr sy .* --yerr 3.0",
    f"{LINE} --xerr 3:percent": "--xerr 3.0",
    f"{LINE} --yerr 0.1:name=u:name=v": "name is given twice",
    f"{LINE} --by y --by sy": "--by takes one value, but is given 'y' and 'sy'",
    f"{LINE} --yerr 0,3": "Write one as 1.5",
    "fit bins.csv -m a*n": "y could be 'centre' or 'low' or 'high'. Choose it with --y",
    f"{LINE} --yerr 2%+0.01": "a percentage must stand alone",
    f"{LINE} --xerr 5%x": r"0.02\*abs\(x\)",
    f"{LINE} --yerr 0.1V": "without its unit",
    f"{LINE} --fixed a=5%+2": "is not a number",
    "fit line.csv -m ax+b": r"as in a\*x",
    f"{LINE} --method momentum:rat=1": "Did you mean 'rate'",
    "minimize u^2 --method grid": "but u has no finite",
    f"{LINE} --yerr 0": "must be positive",
    f"{LINE} --yerr=-5%": "must be positive",
    f"{LINE} --yerr sy-0.25": "line 2: yerr is -0.15",
    f"{LINE} --yerr sy:shared": "A colon may add",
    f"{LINE} --yerr sy:correlated=2": "correlation",
    f"{LINE} --yerr 0.1:correlated": "a further --yerr without :correlated",
    f"{LINE} --covariance line.csv": "a square matrix is needed",
    "fit line.csv -m amp*x --start amo=1": "--start: .*Did you mean 'amp'",
    "fit line.csv -m amp*x --fixed amo=1": "--fixed: .*Did you mean 'amp'",
    "fit line.csv -m amp*x --bounds amo=0:": "--bounds: .*Did you mean 'amp'",
    "fit line.csv -m amp*x --prior amo=1+-1": "--prior: .*Did you mean 'amp'",
    "fit line.csv -m amp*x --yerr sy --limit amo": "--limit: .*Did you mean 'amp'",
    "fit line.csv -m amp*x --derive d=2*amo": "--derive: .*Did you mean 'amp'",
    f"{LINE} --start a=1,5": "Write 1.5, not 1,5",
    f"{LINE} --start a=one": "'one' is not a number",
    f"{LINE} --start a=nan": "--start a is nan",
    f"{LINE} --start a=1 --start a=2": "a is given twice",
    f"{LINE} --start a=-1 --bounds a=0:": "outside",
    f"{LINE} --bounds a=5:0": "lower end first",
    f"{LINE} --bounds a=0-5": "Write LOW:HIGH",
    f"{LINE} --prior a=1": "lacks its uncertainty",
    f"{LINE} --constraint a+b": "needs two sides",
    f"{LINE} --range 10:20": "The file has x from 1 to 5",
    f"{LINE} --range 1:1": "2 free parameters",
    f"{LINE} --method simplx": "--method: there is no method",
    f"{LINE} --intervals --cl 95": "--cl",
    "fit line.csv -m 'a + b*'": "formula",
    "fit line.csv -m a+b*t": "does not use the column 'x'",
    "fit line.csv -m a*epx(x)": "Did you mean 'exp'",
    'fit line.csv -m \'open("made", "w")\'': "formula",
    "fit line.csv -m x.real*a": "formula",
    "fit line.csv -m a*log(x-b) --start a=1,b=2": "in line 2 of line.csv",
    "fit line.csv -m gauss": "write it with a height",
    "fit line.csv -m a -m b*x": "several times",
    "fit channels.txt -m a*x": "--counts if it is one channel",
    f"{LINE} --counts --yerr 1": "--yerr cannot be used with --counts",
    f"{LINE} --bins 5": "--bins has no effect without --events",
    "fit events.csv --events -m gauss": "--range",
    "fit events.csv --events -m gaus --range 0:2": "Did you mean 'gauss'",
    "fit events.csv --events -m gauss -m uniform --range 0:2": "its own name",
    "fit events.csv --events -m gauss --range 0: --bins 9": "both ends",
    "fit events.csv --histogram -m gauss": "line 3: this bin is out of place",
    "fit bins.csv --histogram -m gauss --yerr 0.1": "a histogram takes one column",
    f"{LINE} --report line.csv": "is an input, and would be lost",
    f"{LINE} --plot a.png --plot-corner ./a.png": "named for two outputs",
    f"{LINE} --plot figure": "must end in .png",
    f"{LINE} --plot nowhere/a.png": "no folder nowhere",
    f"{LINE} --json --report latex": "Only one of json and latex",
    "show line.csv": "is not JSON",
    "minimize x^2 --start y=1": "--start: there is no variable 'y'",
    "minimize x^2 --method bgfs": "Did you mean 'bfgs'",
    "minimize x^2 --method momentum:rat=1": "Did you mean 'rate'",
    "minimize x^2 --method momentum:rate=fast": "rate",
    "minimize x^2 --method grid": "bounds",
    "minimize 3": "no free variable",
}


@pytest.mark.parametrize("words", REFUSALS)
def test_one_line_and_no_file(talweg, words):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    message = talweg.refusal(words)
    assert re.search(f"^Error: .*{REFUSALS[words]}", message)
    assert not re.search(r"\b(tw\.|result\.|np\.ma)\w", message)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_fit_that_fails_ends_with_status_1(talweg):
    words = "fit line.csv -m a*exp(b*x) --start a=90,b=3 --max-iterations 1 --json"
    assert "did not converge" in talweg.refusal(words, status=1)


def test_a_mistyped_flag_gets_the_nearest(talweg):
    assert "--yerr" in talweg.run(f"{LINE} --yer sy", status=2).stderr


@pytest.mark.parametrize("name", main.commands)
def test_no_option_drops_a_value(talweg, name):
    for option in main.commands[name].params[1:]:
        assert option.is_flag or option.multiple
        if option.callback:
            first, second = getattr(option.type, "choices", "23")[:2]
            flag = option.opts[0]
            assert "takes one value" in talweg.refusal(f"{name} u {flag} {first} {flag} {second}")


def test_a_whole_number_is_a_column_only_where_that_is_plain(talweg):
    rows = "1,2.1,0.2\n2,3.9,0.2\n3,6.2,0.2\n"
    Path("bare.csv").write_text(rows)
    assert "yerr = 'column3'" in talweg.run("fit bare.csv -m a*x --yerr 3").stdout
    Path("empty.csv").write_text("t,u,su\n" + rows.replace("0.2\n", "\n"))
    assert "yerr = 3" in talweg.run("fit empty.csv -m a*x --yerr 3").stdout
    Path("numbered.csv").write_text("t,1,2\n" + rows)
    words = "fit numbered.csv -m a*x --cells 2:"
    assert "--y column3 for the first" in talweg.refusal(f"{words} --y 2")
    assert "y = '2'" in talweg.run(f"{words} --y column3").stdout


def test_an_empty_column_is_never_offered_or_chosen(talweg):
    Path("gaps.csv").write_text("t,,u,spare,day\n1,,2.1,,Mon\n2,,3.9,,Tue\n3,,6.2,,Wed\n")
    done = talweg.run("fit gaps.csv -m a*x")
    assert "y = 'u'" in done.stdout
    assert done.stderr == ""
    assert "y = 't'" in talweg.run("fit gaps.csv -m a*x --x u").stdout
    for flags in ("--y day", "--y v", "--yerr v", "--yerr 2*v"):
        assert not re.search("spare|column2", talweg.refusal(f"fit gaps.csv -m a*x {flags}"))


def test_time_stamps_are_refused_where_a_formula_would_round_them(talweg):
    rows = (f"{1_700_000_000_000_000_000 + 100 * n},{2 * n + 1}\n" for n in range(12))
    Path("stamps.csv").write_text("".join(["t,u\n", *rows]))
    assert "multiples of 256. Subtract the first" in talweg.refusal("fit stamps.csv -m a*x+b")
