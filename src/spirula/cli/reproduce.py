"""`spirula reproduce spiral` and `dbc`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from spirula.atomic import replacing
from spirula.cli import console, options, outputs

if TYPE_CHECKING:
    from spirula.reproduce.findings import Findings

_Output = Annotated[
    Path, Option("--output", "-o", metavar="FILE", help="The .html report. The .json file takes the same name.")
]
_Splits = Annotated[int, Option(min=1, metavar="N", help="Random splits behind each accuracy.")]
_Learning = Annotated[bool, Option("--learning/--no-learning", help="Include the methods that learn, which are slow.")]


def spiral(
    folder: options.Labelled,
    output: _Output = Path("spiral-report.html"),
    splits: _Splits = 10,
    learning: _Learning = True,
    skip_unreadable: options.SkipUnreadable = False,
    force: options.Force = False,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Run the texture paper's experiments.

    On UIUC and CUReT, the printed figures stand beside the measured ones.

    Examples:
      spirula reproduce spiral uiuc/
      spirula reproduce spiral samples/ --no-learning -o samples.html
    """
    from spirula.reproduce.spiral import reproduce

    report, figures = _outputs(output, force)
    findings = reproduce(folder, splits, learning, skip_unreadable, **options.run_options(jobs, "cpu", scheduler))
    _write(findings, report, figures, as_json)


def dbc(
    folder: options.Labelled,
    output: _Output = Path("dbc-report.html"),
    splits: _Splits = 10,
    learning: _Learning = True,
    skip_unreadable: options.SkipUnreadable = False,
    force: options.Force = False,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Run the retrieval paper's experiments.

    On Wang and Caltech-256, the printed figures stand beside the measured ones.

    Examples:
      spirula reproduce dbc wang/
      spirula reproduce dbc 256_ObjectCategories/ --splits 1
    """
    from spirula.reproduce.dbc import reproduce

    report, figures = _outputs(output, force)
    findings = reproduce(folder, splits, learning, skip_unreadable, **options.run_options(jobs, "cpu", scheduler))
    _write(findings, report, figures, as_json)


def _outputs(output: Path, force: bool) -> tuple[outputs.Output, outputs.Output]:
    """Check and return the HTML report and the JSON file beside it."""
    report = outputs.Output(output, "report", (".html",), force)
    return report, outputs.Output(output.with_suffix(".json"), "file of figures", (), force)


def _write(findings: Findings, report: outputs.Output, figures: outputs.Output, as_json: bool) -> None:
    with figures.writing() as path, replacing(path) as file:
        file.write(json.dumps(findings.as_dict(), indent=2).encode())
    with report.writing() as path:
        findings.write_page(path)
    if as_json:
        console.print_json(findings.as_dict())
    else:
        for table in findings.tables:
            console.line(table.title, bold=True)
            console.table(["", *table.columns], ([name, *map(table.text, row)] for name, row in table.rows.items()))
            console.line(table.method)
            console.line()
        for note in findings.notes:
            console.line(note)
    console.say(f"Wrote {report.path} and {figures.path}. The paper's own figures, if any, are in brackets.")
